"""`sidecar demo`: a run worked by real processes, some of which get killed, and a check of the outcome."""
