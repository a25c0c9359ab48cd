"""Revisioned keys that agents share, read by pull or kept current by push."""
