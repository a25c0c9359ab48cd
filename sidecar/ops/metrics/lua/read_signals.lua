-- Arguments: ago (in minutes)
-- Result:    {now, fields}; see `tally`
local minute = tx.text(math.floor(tx.now / 60000) - args.ago)
return { now = tx.now, fields = redis.call("HGETALL", tx.key("signals", minute)) }
