-- Deliveries. A pointer's latest one is its `claim`:
--   {id, state, attempt, fence, agent, instance, since, expires_at, held_until, free, is_watched, is_capped (it got a 402),
--    is_early (an admit made it, and its sidecar has not renewed it yet)}
-- `state` is "claimed", "lapsed" (ended by time or by its sidecar, and still open to a late ack) or "nacked".
--   delivery:ID  string  {subscription, sequence} while it is the latest; then {outcome, reply, outbox} for repeats
--   claims       sorted  the ids of all that are claimed, by fence
local subscriptions, queue = use("subscriptions"), use("queue")
local LATE_MS, REPEAT_MS = 30 * 24 * 3600 * 1000, 15 * 60 * 1000
local deliveries = tx.roomy()
local CLAIMS, text = tx.key("claims"), tx.text

local function index(id) return tx.key("delivery", id) end

function deliveries.audit(action, sub, pointer, agent)
  local claim = pointer.claim
  queue.audit(action, sub.name, pointer, claim.attempt, agent, claim.agent ~= (agent or tx.actor()) and claim.agent)
end

-- The subscription and pointer whose latest delivery this is; or nil, nil and how it was settled, if that is known.
function deliveries.find(id)
  local packed = redis.call("GET", index(id))
  local found = packed and cmsgpack.unpack(packed)
  if not found or found.outcome then return nil, nil, found or nil end
  local sub = subscriptions.get(found.subscription)
  local pointer = sub and queue.load(sub.name, found.sequence)
  if not (pointer and pointer.claim and pointer.claim.id == id) or queue.is_erased(pointer) then return end
  tx.concerns(pointer.head)
  return sub, pointer
end

-- As `find`, but only while an ack could still complete the delivery.
function deliveries.find_current(id)
  local sub, pointer, settled = deliveries.find(id)
  if sub and pointer.claim.state ~= "nacked" then return sub, pointer end
  return nil, nil, settled
end

-- What the audit record of work done for this delivery names: {run, task, tenant, event, traceparent}.
function deliveries.cause_of(id)
  local _, pointer = deliveries.find(id)
  if not pointer then return tx.refuse("delivery_lost") end
  local head = queue.head(pointer)
  local cause = { run = head.run, task = head.task, tenant = head.tenant, event = head.event }
  cause.traceparent, cause.region = head.traceparent, head.region
  cause.sequence = head.region and (pointer.origin or pointer.sequence) -- a peer's erasure goes by it
  return cause
end

-- Tell the sidecars that the agent with this delivery is alive, where the delivery's end does not show it; see `Tether`.
function deliveries.show_life(id, instance) tx.signal("agent_heard", id, instance) end

-- As `find`, for an agent's ack, nack or extend. One that comes too late still shows life.
function deliveries.find_to_settle(id)
  local sub, pointer, settled = deliveries.find(id)
  if not settled and (not sub or pointer.claim.state == "lapsed") then deliveries.show_life(id) end
  return sub, pointer, settled
end

-- Store a claim that is new or has new deadlines.
function deliveries.hold(sub, pointer)
  local claim = pointer.claim
  local deadline = math.min(claim.expires_at, claim.held_until or math.huge)
  queue.save(sub.name, pointer)
  queue.hold(sub.name, pointer, deadline)
  tx.timer("queue", sub.name, deadline)
end

-- Make the pointer's claim a live one that lasts `ttl_ms`.
function deliveries.claim(sub, pointer, ttl_ms)
  local claim = pointer.claim
  local is_new = claim.state ~= "claimed"
  claim.state, claim.expires_at = "claimed", tx.now + ttl_ms
  deliveries.hold(sub, pointer)
  local location = cmsgpack.pack({ subscription = sub.name, sequence = pointer.sequence })
  redis.call("SET", index(claim.id), location, "PX", text(ttl_ms + LATE_MS))
  if is_new then
    tx.write("ZADD", CLAIMS, claim.id, text(claim.fence))
    tx.hook("claimed", sub, pointer)
  end
end

-- Wake those who wait for a delivery's loss; see `watch_delivery`.
function deliveries.wake_watchers(id) tx.wake("delivery:" .. id, 1000) end

function deliveries.forget(pointer)
  local claim = pointer.claim
  if not claim then return end
  redis.call("DEL", index(claim.id))
  if claim.is_watched then deliveries.wake_watchers(claim.id) end
end

-- Keep how a delivery was settled, so that a repeat gets the same answer.
function deliveries.remember(id, settlement)
  redis.call("SET", index(id), cmsgpack.pack(settlement), "PX", text(REPEAT_MS))
end

local own_ends -- of the deliveries that this sidecar handed out: id, outcome, id, outcome, ...

local function signal_end(claim, outcome)
  if claim.instance ~= tx.instance then return tx.signal("delivery_ended", { claim.id, outcome }, claim.instance) end
  if own_ends then
    own_ends[#own_ends + 1], own_ends[#own_ends + 2] = claim.id, outcome
  else
    own_ends = { claim.id, outcome }
    tx.signal("delivery_ended", own_ends, tx.instance) -- the reply is packed only at the batch's end
  end
end

-- The one way that a delivery ends.
local function end_claim(sub, pointer, outcome)
  local claim = pointer.claim
  if claim.state == "claimed" then
    tx.write("ZREM", CLAIMS, claim.id)
    signal_end(claim, outcome)
  end
  claim.state = outcome == "nacked" and "nacked" or "lapsed"
  claim.held_until = nil
  if claim.is_watched then deliveries.wake_watchers(claim.id) end
  tx.hook("ended", sub, pointer, outcome)
end

-- End a delivery, and leave its pointer neither ready, delayed nor claimed.
-- `outcome` is "acked", "nacked", "expired", "released", "dead", "cancelled" or "suspended". A lapsed delivery that is
-- settled late ends a second time.
function deliveries.finish(sub, pointer, outcome, is_failure)
  local claim = pointer.claim
  if sub.rules.breaker then
    local has_failed = is_failure and claim.state == "claimed"
    local has_succeeded = outcome == "acked" or outcome == "suspended"
    use("breaker").ended(sub, claim, has_succeeded and "success" or has_failed and "failure" or nil)
  end
  if claim.state == "claimed" then
    tx.write("ZREM", subscriptions.keys[sub.name].claimed, text(pointer.sequence))
  else
    queue.withdraw(sub, pointer)
  end
  end_claim(sub, pointer, outcome)
end

-- End a delivery whose queue is gone.
function deliveries.cancel_orphan(sub, pointer)
  end_claim(sub, pointer, "cancelled")
  deliveries.audit("delivery.cancelled", sub, pointer)
  deliveries.forget(pointer)
end

-- End a delivery without success: the event is offered again after `delay_ms`, or becomes a dead letter.
-- `failure` is {outcome, error, costs (an attempt), delay_ms, give_up}. True if it is dead.
function deliveries.fail(sub, pointer, failure)
  if pointer.claim.is_capped and not failure.give_up then
    failure = { outcome = failure.outcome, error = failure.error, delay_ms = failure.delay_ms }
  end
  pointer.attempts = pointer.claim.attempt - (failure.costs and 0 or 1)
  local max_attempts = pointer.max_attempts or sub.rules.max_attempts
  local is_dead = failure.give_up or (failure.costs and pointer.attempts >= max_attempts)
  deliveries.finish(sub, pointer, is_dead and "dead" or failure.outcome, failure.costs)
  deliveries.audit("delivery." .. failure.outcome, sub, pointer)
  if is_dead then
    deliveries.forget(pointer)
    queue.remove(sub, pointer, true)
    use("dead").create(sub, pointer, failure.error)
  else
    pointer.ready_at = failure.delay_ms and tx.now + failure.delay_ms
    queue.save(sub.name, pointer)
    queue.offer(sub, pointer)
    tx.hook("requeued", pointer, failure)
  end
  return is_dead
end

-- End a pointer's delivery, if it has one, and forget the pointer.
function deliveries.cancel(sub, pointer)
  if pointer.claim and pointer.claim.state == "claimed" then
    deliveries.finish(sub, pointer, "cancelled")
    deliveries.audit("delivery.cancelled", sub, pointer)
  else
    queue.withdraw(sub, pointer)
  end
  deliveries.forget(pointer)
  queue.remove(sub, pointer)
end

-- What Python knows a delivery by; see `Claim`.
function deliveries.describe(sub, pointer)
  local claim = pointer.claim
  return {
    id = claim.id,
    subscription = sub.name,
    incarnation = sub.incarnation,
    attempt = claim.attempt,
    fence = claim.fence,
    agent = claim.agent,
    since = claim.since,
    expires_at = claim.expires_at,
    sequence = pointer.sequence,
    origin = pointer.origin or pointer.sequence,
    key = pointer.key,
    size = pointer.size,
    head = pointer.head,
    generation = pointer.generation,
    work = pointer.work,
  }
end

return deliveries
