"""Task graphs that agents work through their subscriptions."""
