-- A subscription's circuit breaker.
--   breaker:NAME  string  {failures (in a row), opened_at (unless it is closed), trial (the delivery that will decide)}
local breaker = {}

local function load(name)
  local packed = redis.call("GET", tx.key("breaker", name))
  return packed and cmsgpack.unpack(packed) or { failures = 0 }
end

local function save(name, state) redis.call("SET", tx.key("breaker", name), cmsgpack.pack(state)) end

local function announce(name, change, data)
  data.subscription = name
  tx.audit("breaker." .. change, { subscription = name })
  tx.announce("sidecar.breaker." .. change, { subject = name }, data)
end

-- "closed", "open" or "half_open"; how many deliveries that allows; and when that changes by itself.
function breaker.state(sub)
  local state = load(sub.name)
  if not state.opened_at then return "closed", math.huge end
  local trial_at = state.opened_at + math.ceil(sub.rules.breaker.cooldown * 1000)
  if trial_at > tx.now then return "open", 0, trial_at end
  return "half_open", state.trial and 0 or 1
end

function breaker.dispatched(name, claim)
  local state = load(name)
  if not state.opened_at then return end
  state.trial = claim.id
  save(name, state)
end

function breaker.close(name)
  if load(name).opened_at then announce(name, "closed", {}) end
  redis.call("DEL", tx.key("breaker", name))
end

-- `verdict` is "success", "failure", or nil for an end that says nothing about the agent's health.
function breaker.ended(sub, claim, verdict)
  local state, rules = load(sub.name), sub.rules.breaker
  -- Deliveries that were out when it opened have no say.
  if state.opened_at and state.trial ~= claim.id then return end
  if not (verdict or state.trial) then return end
  if verdict == "success" then return breaker.close(sub.name) end

  state.trial = nil
  if verdict == "failure" then
    state.failures = state.failures + 1
    if state.opened_at then
      state.opened_at = tx.now
    elseif state.failures >= rules.failures then
      state.opened_at = tx.now
      announce(sub.name, "opened", { failures = state.failures, cooldown = rules.cooldown })
    end
  end
  save(sub.name, state)
end

return breaker
