-- A subscription's circuit breaker.
--   breaker:NAME  string  {failures (in a row), reopens_at (while it is open), trial (the delivery that will decide)}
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
function breaker.state(name)
  local state = load(name)
  if not state.reopens_at then return "closed", math.huge end
  if state.reopens_at > tx.now then return "open", 0, state.reopens_at end
  return "half_open", state.trial and 0 or 1
end

function breaker.dispatched(name, claim)
  local state = load(name)
  if not state.reopens_at then return end
  state.trial = claim.id
  save(name, state)
end

function breaker.close(name)
  if load(name).reopens_at then announce(name, "closed", {}) end
  redis.call("DEL", tx.key("breaker", name))
end

-- `verdict` is "success", "failure", or nil for an end that says nothing about the agent's health.
function breaker.ended(sub, claim, verdict)
  local state, rules = load(sub.name), sub.rules.breaker
  -- Deliveries that were out when it opened have no say.
  if state.reopens_at and state.trial ~= claim.id then return end
  if verdict == "success" then return breaker.close(sub.name) end

  state.trial = nil
  if verdict == "failure" then
    state.failures = state.failures + 1
    if state.failures >= rules.failures and not state.reopens_at then
      announce(sub.name, "opened", { failures = state.failures, cooldown = rules.cooldown })
    end
    if state.failures >= rules.failures or state.reopens_at then
      state.reopens_at = tx.now + math.ceil(rules.cooldown * 1000)
    end
  end
  save(sub.name, state)
end

return breaker
