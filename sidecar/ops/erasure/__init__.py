"""Removes a run's or a tenant's data from Redis and from every stream."""
