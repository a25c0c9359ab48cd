"""A guard for side effects that must not repeat."""
