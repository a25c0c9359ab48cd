"""Events, and their way to the agents."""
