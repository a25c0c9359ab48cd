-- Arguments: after (a name), limit
-- Result:    the names of spaces that have been written to, in order
return redis.call("ZRANGE", tx.key("written_spaces"), "(" .. args.after, "+", "BYLEX", "LIMIT", 0, args.limit)
