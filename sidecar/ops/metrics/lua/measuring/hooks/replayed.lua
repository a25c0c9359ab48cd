use("measures").count("duplicates_suppressed", 1, "call")
