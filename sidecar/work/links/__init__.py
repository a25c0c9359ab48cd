"""Signed links, with which a browser reads one run's output."""
