"""Backups of a namespace, their restore, and mirrors for a standby."""
