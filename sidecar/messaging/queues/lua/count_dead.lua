-- Fix which dead letters a "retry all" is about, so that it ends even if they die again meanwhile.
-- Arguments: subscription
-- Result:    {count, through (the last id)}
if not use("subscriptions").get(args.subscription) then return use("subscriptions").not_found(args.subscription) end
local index = tx.key("dead", args.subscription)
return { count = redis.call("ZCARD", index), through = redis.call("ZRANGE", index, -1, -1)[1] or "0" }
