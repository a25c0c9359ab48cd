"""What agents coordinate their work with: runs, jobs, state, leases and `once`."""
