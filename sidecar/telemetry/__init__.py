"""The sidecar's own logs. Metrics and traces have packages of their own."""
