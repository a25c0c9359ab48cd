"""Outside services: what each one says, its webhooks, and polls of its jobs."""
