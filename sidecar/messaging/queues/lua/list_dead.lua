-- Dead letters, oldest first.
-- Arguments: subscription (else all), after and through (ids), limit, max_bytes
-- Result:    {letters, more}
local index = tx.key("dead", args.subscription)
local ids =
  redis.call("ZRANGE", index, "(" .. tx.text(args.after), args.through or "+inf", "BYSCORE", "LIMIT", 0, args.limit + 1)
local letters = use("dead").read({ unpack(ids, 1, math.min(#ids, args.limit)) }, args.max_bytes)
return { letters = letters, more = #letters > 0 and letters[#letters].id ~= ids[#ids] }
