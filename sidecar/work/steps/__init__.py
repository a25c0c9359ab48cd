"""Named results that outlive an attempt, and work that is suspended until one of them ends."""
