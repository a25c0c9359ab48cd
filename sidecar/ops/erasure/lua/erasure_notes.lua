-- Arguments: id, notes (which of its sorted sets), cursor (a rank)
-- Result:    a page of the members
local AT_ONCE = 500
local from = args.cursor or 0
local items = redis.call("ZRANGE", use("erasure").get(args.id):key(args.notes), from, from + AT_ONCE - 1)
return { items = items, cursor = #items == AT_ONCE and from + AT_ONCE or nil }
