-- Give dead letters their own copy of the event, after which the log may be trimmed past them.
-- Arguments: copies = {{id, body}, ...}; without a body, the log did not have the event
-- Result:    the next letters that need one. With none, the timer is cleared.
local records, dead = use("records"), use("dead")
local unburied = tx.key("unburied")

for _, copy in ipairs(args.copies) do
  if redis.call("ZREM", unburied, copy.id) == 1 and copy.body then
    records.put("dead", copy.id, records.get("dead", copy.id) .. "\n" .. copy.body)
  end
end

local letters = dead.read(redis.call("ZRANGE", unburied, 0, 15), math.huge)
if #letters == 0 then tx.clear_timer("bury", "") end
return letters
