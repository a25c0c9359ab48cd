-- A subscription with its figures; see `Status`.
local queue = use("queue")
local LOOK_AT_MOST = 1000

-- When the oldest event that is waiting, rather than claimed, was queued.
local function oldest_waiting(name, in_flight)
  local claimed = tx.key("claimed", name)
  local candidates = redis.call("ZRANGE", tx.key("unsettled", name), 0, math.min(in_flight, LOOK_AT_MOST))
  for i, sequence in ipairs(candidates) do
    if i == #candidates or not redis.call("ZSCORE", claimed, sequence) then
      return queue.load(name, sequence).queued_at
    end
  end
end

return function(sub)
  local in_flight, backlog = queue.in_flight(sub.name), queue.backlog(sub.name)
  local _, held_by = use("allowance")(sub)
  return {
    name = sub.name,
    text = sub.text,
    backlog = backlog,
    in_flight = in_flight,
    dead = redis.call("ZCARD", tx.key("dead", sub.name)),
    oldest_age_ms = backlog > 0 and math.max(0, tx.now - oldest_waiting(sub.name, in_flight)) or 0,
    backfilling = use("subscriptions").backfill_cursor(sub.name) ~= nil,
    held_by = held_by,
    breaker_state = sub.rules.breaker and use("breaker").state(sub),
  }
end
