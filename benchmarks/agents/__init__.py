"""The code that runs in the producers' and consumers' processes."""
