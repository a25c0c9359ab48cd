"""The namespace's format and durability."""
