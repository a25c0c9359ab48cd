"""Measures the sidecar beside its peers. Each scenario's module has its method."""
