-- Give a dead letter its own copy of the event, after which the log may be trimmed past it.
-- Arguments: id, body (nil if the log did not have the event)
local records = use("records")
if redis.call("ZREM", tx.key("unburied"), args.id) == 1 and args.body then
  records.put("dead", args.id, records.get("dead", args.id) .. "\n" .. args.body)
end
return true
