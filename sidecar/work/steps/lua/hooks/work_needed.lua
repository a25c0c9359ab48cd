use("work").of(...)
