"""What runs and tenants spend, and the caps on it."""
