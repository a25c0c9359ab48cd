"""Moving a namespace's clock forward, for tests. Only `sidecar dev` has this feature."""
