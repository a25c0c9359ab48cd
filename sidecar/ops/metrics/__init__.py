"""What the fleet is doing: Prometheus metrics, and the three signals."""
