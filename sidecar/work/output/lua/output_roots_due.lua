-- Result: the roots that have notes
return redis.call("SMEMBERS", tx.key("output_due"))
