"""The parts of `sidecar run`."""
