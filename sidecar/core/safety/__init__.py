"""Noticing that a backend is away or has lost data, and failing closed."""
