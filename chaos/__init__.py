"""Drives every feature through real processes while it breaks them, then checks the history."""
