"""Regions: namespaces of one name in several places, joined by messages and calls."""
