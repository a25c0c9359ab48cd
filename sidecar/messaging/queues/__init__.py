"""Subscriptions, deliveries and dead letters."""
