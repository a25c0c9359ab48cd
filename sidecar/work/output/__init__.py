"""What workers say while they work, for people to watch."""
