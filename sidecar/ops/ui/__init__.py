"""The dashboard: static files, and a stream that tells it when to look again."""
