"""Webhooks: verified and stored by the listener, then read by any sidecar that has providers."""
