"""Reopening a namespace after a backend has lost its data."""
