"""When each store will be full, and dropping the audit trail's oldest blocks before it is."""
