"""The connection to Redis, and the scripts that are the only door to it."""
