"""What `sidecar lease` runs: a holder that talks to the sidecar, and a warden process that keeps the deadline."""
