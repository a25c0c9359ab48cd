"""`sidecar demo`: a small pipeline of real processes, some of which get killed, and a check of the outcome."""
