"""Seeing and mending a namespace: audit, recovery, metrics, traces, presence and the dashboard."""
