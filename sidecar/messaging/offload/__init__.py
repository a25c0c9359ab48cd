"""Copies the events of waiting work out of the log, so that it can be trimmed past them."""
