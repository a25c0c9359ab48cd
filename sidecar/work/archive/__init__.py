"""Ended runs move to JetStream, and come back into Redis for whoever needs more than their summary."""
