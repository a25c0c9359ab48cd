"""An agent process, which plays every part at once until it is killed."""
