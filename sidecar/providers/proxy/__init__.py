"""Calls to providers, forwarded as they are and metered against a budget."""
