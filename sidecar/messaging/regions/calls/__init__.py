"""Requests that another region answers at once, over its NATS."""
