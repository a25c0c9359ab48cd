"""What this sidecar's agent may do."""
