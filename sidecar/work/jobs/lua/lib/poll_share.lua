-- A provider's share of requests for polls: a token bucket.
--   poll_share:PROVIDER  string  {at, level}
local USUAL_LIMIT = { rate = 600, per = 60 }
local BURST_PARTS, COME_MS, FIRST_PRIORITY = 20, 250, 9
local ONE_REQUEST = { requests = 1 }
local Share = {}
Share.__index = Share

-- How many polls may be made now; and if none, when one may.
function Share:allowance()
  if self.level < 1 then return 0, tx.now + math.ceil((1 - self.level) / self.per_ms) end
  local budget = self.budget
  local delay_ms = budget and budget:delay_ms(ONE_REQUEST) or 0
  if delay_ms > 0 then
    -- Or else busy agents would take each request as it came, and a lost webhook would never be made up for.
    budget:reserve(FIRST_PRIORITY, tx.now + delay_ms + COME_MS)
    return 0, tx.now + delay_ms
  end
  return math.floor(math.min(self.level, math.max(1, budget and budget.state.levels.requests or math.huge)))
end

function Share:spend(count)
  self.level = self.level - count
  local full_in_ms = math.ceil((self.burst - self.level) / self.per_ms)
  redis.call("SET", self.key, cmsgpack.pack({ at = tx.now, level = self.level }), "PX", full_in_ms + 1)
  if self.budget then self.budget:charge({ requests = count }, 1) end
end

return function(provider, budget_name, fraction)
  local budget = budget_name and use("budget")(budget_name)
  local limit = budget and budget.limits.requests or USUAL_LIMIT
  -- A burst is taken out of the refill, so that no period of the limit has more than the share.
  local each_period = limit.rate * fraction
  local burst = math.max(1, math.floor(each_period / BURST_PARTS))
  local per_ms = math.max(1e-10, (each_period - burst + 1) / limit.per / 1000)

  local key = tx.key("poll_share", provider)
  local packed = redis.call("GET", key)
  local stored = packed and cmsgpack.unpack(packed) or { at = tx.now, level = burst }
  local level = math.min(burst, stored.level + math.max(0, tx.now - stored.at) * per_ms)
  return setmetatable({ key = key, budget = budget, burst = burst, per_ms = per_ms, level = level }, Share)
end
