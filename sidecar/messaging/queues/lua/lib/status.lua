-- A subscription with its figures; see `Status`.
local queue = use("queue")
local LOOK_AT_MOST = 1000

-- When the oldest event that is waiting, rather than claimed, parked, suspended or capped, was queued.
local function oldest_waiting(name, taken, has_set_aside)
  local function is_in(kind, sequence) return redis.call("ZSCORE", tx.key(kind, name), sequence) end
  local function first_of(kind) return redis.call("ZRANGE", tx.key(kind, name), 0, 0)[1] end
  local candidates = redis.call("ZRANGE", tx.key("unsettled", name), 0, math.min(taken, LOOK_AT_MOST))
  for _, it in ipairs(candidates) do
    local is_set_aside = has_set_aside and (is_in("suspended", it) or is_in("capped", it))
    if not (is_set_aside or is_in("claimed", it) or is_in("parked", it)) then return queue.load(name, it).queued_at end
  end
  -- The last candidate is close, unless it has been suspended for days.
  local sequence = not has_set_aside and candidates[#candidates] or first_of("ready") or first_of("delayed")
  return sequence and queue.load(name, sequence).queued_at
end

return function(sub)
  local in_flight, parked, backlog = queue.in_flight(sub.name), queue.parked(sub.name), queue.backlog(sub.name)
  local dispatchable, held_by = use("allowance")(sub)
  local suspended, capped = queue.suspended(sub.name), queue.capped(sub.name)
  local set_aside = suspended + capped
  local oldest_at = backlog > 0 and oldest_waiting(sub.name, in_flight + parked + set_aside, set_aside > 0) or nil
  local breaker = sub.rules.breaker and { use("breaker").state(sub) } or {}
  return {
    name = sub.name,
    text = sub.text,
    backlog = backlog,
    in_flight = in_flight,
    parked = parked,
    suspended = suspended,
    capped = capped,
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
