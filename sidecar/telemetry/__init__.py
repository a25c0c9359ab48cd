"""What the sidecar reports about itself."""
