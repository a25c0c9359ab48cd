"""Measures the sidecar beside its peers. docs/benchmarks.md has the method."""
