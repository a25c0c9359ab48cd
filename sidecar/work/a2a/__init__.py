"""The A2A protocol, both ways: subscriptions as agents for outside callers, and outside agents as workers."""
