-- How many deliveries a subscription may make now, and if none although events are ready, what holds them back.
-- Where only time will change that, it sets the queue's timer. A claim gives `wanted`, the most that it takes.
--   starved:BUDGET  set  the subscriptions that wait for that budget
local queue = use("queue")
local ONE_REQUEST = { requests = 1 }
local COME_MS = 250 -- how long a request is kept from takers of lower priority, for an agent that may not be there

local function requests_for(sub, budget)
  -- Callers in the budget's line go first, unless an event has a higher priority.
  local first = budget.line:range(0, 0)[1]
  local entitled = first and use("ready").count_above(sub.name, first.priority) or math.huge
  local due, reserved = tx.now + budget:delay_ms(ONE_REQUEST), budget.state.reserved
  if due > tx.now then
    tx.timer("queue", sub.name, due)
    if first and entitled > 0 then budget:reserve(first.priority, due + COME_MS) end
    return 0
  end
  -- A refund or new limits have brought the request sooner.
  if reserved and reserved.ends_at > due + COME_MS then budget:reserve(reserved.priority, due + COME_MS) end
  return math.min(entitled, math.max(1, math.floor(budget.state.levels.requests)))
end

local function budget_allows(sub)
  local budget = use("budget")(sub.rules.budget)
  local allowed = budget and not budget:objection(ONE_REQUEST) and requests_for(sub, budget) or 0
  redis.call(allowed == 0 and "SADD" or "SREM", tx.key("starved", sub.rules.budget), sub.name)
  return allowed
end

return function(sub, wanted)
  if sub.paused then return 0, "paused" end
  -- Where only `max_in_flight` can hold work back, a claim finds out what is ready by taking it.
  local rules = sub.rules
  if wanted and not (rules.budget or rules.breaker or rules.debounce or rules.fair or rules.ageing) then
    return math.max(0, math.min(wanted, queue.room_in_flight(sub, wanted)))
  end
  local count, allowed = use("ready").count(sub)
  if count == 0 then return 0 end

  -- The event that replaces a ready one may be on the back-fill's next page, or be placed by the next script.
  if sub.rules.debounce and (use("subscriptions").backfill_cursor(sub.name) or use("placing").is_behind(sub.name)) then
    return 0, "debounce"
  end

  if wanted and wanted < allowed then allowed = wanted end
  allowed = math.min(allowed, queue.room_in_flight(sub, allowed))
  if allowed <= 0 then return 0, "max_in_flight" end

  if sub.rules.breaker then
    local _, trials, trial_at = use("breaker").state(sub)
    if trial_at then tx.timer("queue", sub.name, trial_at) end
    if trials == 0 then return 0, "breaker" end
    allowed = math.min(allowed, trials)
  end

  if sub.rules.budget then
    allowed = math.min(allowed, budget_allows(sub))
    if allowed == 0 then return 0, "budget" end
  end
  return allowed
end
