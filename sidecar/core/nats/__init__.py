"""The connection to NATS, and JetStream streams."""
