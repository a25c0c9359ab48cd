"""Work that outlives a request: background tasks, timers and the tick."""
