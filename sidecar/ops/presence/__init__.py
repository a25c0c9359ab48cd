"""Which sidecars are alive."""
