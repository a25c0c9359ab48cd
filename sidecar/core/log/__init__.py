"""The event log, the way into it, and the copies of records beside it."""
