"""The primitives that features are built from. Nothing here knows a feature."""
