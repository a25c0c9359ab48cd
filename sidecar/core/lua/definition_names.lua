-- Arguments: kind
-- Result:    the names of its definitions, in no order
return redis.call("HKEYS", tx.key("records", args.kind))
