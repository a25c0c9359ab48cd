"""Runs that use what format 1 does not have. All of the code is in `work/runs`."""
