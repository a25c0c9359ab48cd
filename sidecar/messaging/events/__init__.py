"""Publishing events, and reading the log."""
