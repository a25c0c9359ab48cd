"""The one error of the benchmarks."""


class BenchmarkError(Exception):
    """The run went wrong, so its figures would mean nothing."""
