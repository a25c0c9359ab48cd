"""The operations on subscriptions, deliveries and dead letters."""
