"""A sidecar that hands work between AI agents over plain HTTP."""

__version__ = "0.1.0"
