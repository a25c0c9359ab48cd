-- A subscription with its figures; see `Status`.
local queue = use("queue")
local LOOK_AT_MOST = 1000

-- When the oldest event that is waiting, rather than claimed or parked, was queued.
local function oldest_waiting(name, taken)
  local claimed, parked = tx.key("claimed", name), tx.key("parked", name)
  local candidates = redis.call("ZRANGE", tx.key("unsettled", name), 0, math.min(taken, LOOK_AT_MOST))
  for i, sequence in ipairs(candidates) do
    if i == #candidates or not (redis.call("ZSCORE", claimed, sequence) or redis.call("ZSCORE", parked, sequence)) then
      return queue.load(name, sequence).queued_at
    end
  end
end

return function(sub)
  local in_flight, parked, backlog = queue.in_flight(sub.name), queue.parked(sub.name), queue.backlog(sub.name)
  local dispatchable, held_by = use("allowance")(sub)
  local oldest_at = backlog > 0 and oldest_waiting(sub.name, in_flight + parked) or nil
  local breaker = sub.rules.breaker and { use("breaker").state(sub) } or {}
  return {
    name = sub.name,
    text = sub.text,
    backlog = backlog,
    in_flight = in_flight,
    parked = parked,
    dead = redis.call("ZCARD", tx.key("dead", sub.name)),
    oldest_at = oldest_at,
    oldest_age_ms = oldest_at and math.max(0, tx.now - oldest_at) or 0,
    backfilling = use("subscriptions").backfill_cursor(sub.name) ~= nil,
    held_by = held_by,
    dispatchable = dispatchable,
    is_full = backlog >= (sub.rules.max_backlog or math.huge),
    breaker_state = breaker[1],
    trial_at = breaker[3],
  }
end
