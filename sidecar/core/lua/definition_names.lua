-- Arguments: kind, after (a name), limit
-- Result:    the names of its definitions, in order
return redis.call("ZRANGE", tx.key("names", args.kind), "(" .. args.after, "+", "BYLEX", "LIMIT", 0, args.limit)
