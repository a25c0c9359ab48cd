"""Locks and semaphores with a time limit, fences and a fair line."""
