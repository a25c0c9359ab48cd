"""The one error that this package raises."""


class LocalServerError(Exception):
    """A local server cannot be found or run. The message says what to do about it."""
