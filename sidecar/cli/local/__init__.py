"""Real NATS and Redis servers on this machine, for `sidecar dev`, the demo and the tests."""
