"""What one sidecar says of itself: its probes, and its OpenAPI document."""
