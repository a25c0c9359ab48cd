-- The claim of a lone new event, made by its admit for a caller who waits on a socket. That caller's sidecar then needs
-- no round trip of its own. Only the latest waiter is kept, so a dead sidecar holds up one event of a queue at most.
--   waiter:NAME  string  {instance, agent, seed}, until its wait ends
local HOLD_MS = 3000 -- with the sweep's grace, how long a lost message holds up its event
local SHORTEST_ACK_TIMEOUT = 10
local early_claim = {}

-- Not where a claim is charged or must wait for the journal, nor where a lost one would expire and cost an attempt.
local function suits(sub)
  return not sub.rules.budget and sub.rules.order == "none" and sub.rules.ack_timeout >= SHORTEST_ACK_TIMEOUT
end

function early_claim.register(sub, seed, wait_ms)
  if not (tx.first("waiter " .. sub.name) and suits(sub)) then return end
  local waiter = cmsgpack.pack({ tx.instance, tx.agent, seed })
  redis.call("SET", tx.key("waiter", sub.name), waiter, "PX", tx.text(wait_ms))
end

function early_claim.unregister(name)
  local packed = redis.call("GET", tx.key("waiter", name))
  if packed and cmsgpack.unpack(packed)[1] == tx.instance then redis.call("DEL", tx.key("waiter", name)) end
end

local function claim_for(sub, instance, seed)
  -- A seed of its own: a caller that hangs up takes back the ids of its seed, and a rollback may bring a waiter back.
  seed = seed .. "@" .. tx.text(tx.fence())
  local ask = { name = sub.name, max = 1, max_bytes = 1, seed = seed, hold_ms = HOLD_MS, on = instance }
  local claims = tx.run("claim", ask)
  if not (claims and claims[1]) then return end
  local tell = tx.is_fence_reserved() and tx.tell_self or tx.signal -- which waits for the journal
  tell("claimed_early", { instance, claims[1] }, tx.instance)
end

-- True if it has tried, after which the queue's wake runs again.
function early_claim.make(sub)
  local packed = suits(sub) and redis.call("GET", tx.key("waiter", sub.name))
  if not packed then return false end
  redis.call("DEL", tx.key("waiter", sub.name))
  local instance, agent, seed = unpack(cmsgpack.unpack(packed))
  use("queue").wake(sub.name)
  tx.acting_for(agent, claim_for, sub, instance, seed)
  return true
end

return early_claim
