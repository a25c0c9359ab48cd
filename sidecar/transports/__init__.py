"""Ways to receive deliveries that are tied to a connection: a server-sent stream, and a callback."""
