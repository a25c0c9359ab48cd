"""Waiting without polling."""
