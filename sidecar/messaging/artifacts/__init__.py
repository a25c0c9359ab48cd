"""Bytes too large for an event: stored by hash, named by URI and fetched with a capability token."""
