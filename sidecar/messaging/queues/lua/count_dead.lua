-- Arguments: subscription (else all)
-- Result:    {count, through (the last id)}
local index = tx.key("dead", args.subscription)
return { count = redis.call("ZCARD", index), through = redis.call("ZRANGE", index, -1, -1)[1] or "0" }
