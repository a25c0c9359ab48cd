"""Spaces that several regions read and write, and that come to the same values in all of them."""
