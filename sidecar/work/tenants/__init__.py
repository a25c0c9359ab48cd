"""Tenants: their settings, their work in the queues, and the turns that they take there."""
