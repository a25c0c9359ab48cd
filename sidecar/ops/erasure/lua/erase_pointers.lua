-- Take what an erasure covers out of the queues.
-- Arguments: id, cursor ({name, after (a score in `unsettled`)})
-- Result:    {cursor}
local AT_ONCE = 300
local erasure, queue = use("erasure").in_force(args.id), use("queue")
if not erasure then return { cursor = false } end
local at = args.cursor or { name = "" }

while tx.has_time() do
  local sub, unsettled = at.after and use("subscriptions").get(at.name), tx.key("unsettled", at.name)
  local found = sub and redis.call("ZRANGE", unsettled, "(" .. at.after, "+inf", "BYSCORE", "LIMIT", 0, AT_ONCE) or {}
  for _, sequence in tx.in_time(found) do
    -- The end of one delivery may have cancelled another, through a hook.
    local pointer = queue.load(sub.name, sequence)
    at.after = redis.call("ZSCORE", unsettled, sequence) or at.after
    if pointer and erasure:covers(queue.owner(pointer)) then
      erasure:act(use("deliveries").cancel, sub, pointer)
      erasure:count("deliveries")
    end
  end
  if not found[1] then
    local name = redis.call("ZRANGE", tx.key("names", "subscription"), "(" .. at.name, "+", "BYLEX", "LIMIT", 0, 1)[1]
    if not name then return { cursor = false } end
    at = { name = name, after = "0" }
  end
end
return { cursor = at }
