"""Checks of a configuration and its backends. They change nothing."""
