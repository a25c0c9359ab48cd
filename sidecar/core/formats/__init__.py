"""Parsers for the values that settings and requests share. No I/O."""
