"""The hash-chained trail of every transition."""
