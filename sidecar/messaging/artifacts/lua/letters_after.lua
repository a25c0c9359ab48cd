-- Arguments: after (a dead letter's id), max_bytes
-- Result:    the next letters, with their copies of the event
local ids = redis.call("ZRANGE", tx.key("dead"), "(" .. args.after, "+inf", "BYSCORE", "LIMIT", 0, 100)
return use("dead").read(ids, args.max_bytes)
