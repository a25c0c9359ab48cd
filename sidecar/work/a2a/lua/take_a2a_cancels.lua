-- The cancels that are due to be passed on to a subscription's outside agent. Each is put off, in case that fails.
-- Arguments: subscription, through (the members that have been passed on)
-- Result:    a list; see `_Cancel`
local AT_ONCE, SOONEST_MS, LATEST_MS, KEEP_MS = 20, 5000, 300 * 1000, 24 * 3600 * 1000
local sub = use("subscriptions").get(args.subscription)
if not sub then return {} end

local key, due = tx.key("a2a_cancels", sub.incarnation), {}
if args.through[1] then redis.call("ZREM", key, unpack(args.through)) end
for _, member in ipairs(redis.call("ZRANGE", key, "-inf", tx.now, "BYSCORE", "LIMIT", 0, AT_ONCE)) do
  local at, intent, task_id = string.match(member, "^(%d+)\n(.*)\n(.*)$")
  local age_ms = tx.now - tonumber(at)
  if age_ms > KEEP_MS then
    redis.call("ZREM", key, member)
  else
    redis.call("ZADD", key, tx.now + math.min(math.max(age_ms, SOONEST_MS), LATEST_MS), member)
    table.insert(due, { member = member, age_ms = age_ms, intent = intent, task_id = task_id ~= "" and task_id or nil })
  end
end
return due
