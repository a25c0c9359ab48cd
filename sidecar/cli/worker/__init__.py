"""What `sidecar work` runs: a loop that takes deliveries, and a job for each."""
