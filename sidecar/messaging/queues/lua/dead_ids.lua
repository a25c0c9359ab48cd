-- Arguments: subscription (else all), after and through (ids), limit
-- Result:    the ids of dead letters, oldest first
local index = tx.key("dead", args.subscription)
return redis.call("ZRANGE", index, "(" .. args.after, args.through or "+inf", "BYSCORE", "LIMIT", 0, args.limit)
