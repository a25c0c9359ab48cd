"""Measures the sidecar beside its peers. docs/internals/benchmarks.md has the method."""
