"""What `sidecar step` does: record a command's output, or wait for something."""
