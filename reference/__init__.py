"""Writes the pages of docs/reference that come from the declarations in the source."""
