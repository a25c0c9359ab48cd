"""Ways to reach an agent other than by its long poll: a server-sent stream, a callback, and the status probe."""
