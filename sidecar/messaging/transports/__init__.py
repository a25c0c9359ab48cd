"""Ways to reach an agent other than by its long poll: a socket, a stream, a callback, and the status probe."""
