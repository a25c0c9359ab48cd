"""Daily totals of what calls have cost. An older sidecar ignores them, so they need no new format."""
