"""`sidecar demo`: real processes work a run through a kill, a wiped Redis and a cap, and the outcome is checked."""
