"""Events and runs at fixed times, each once in the whole fleet."""
