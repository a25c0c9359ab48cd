-- What the passing of time does to a queue: claims run out, and delays end.
local queue, deliveries = use("queue"), use("deliveries")
local AT_ONCE, GRACE_MS = 200, 3000

local function run_out(sub, pointer)
  local claim = pointer.claim
  local lost_its_holder = claim.expires_at > tx.now
  -- Redis may have been away until just now, so that a live holder could not renew.
  if lost_its_holder and not claim.graced then
    claim.held_until, claim.graced = tx.now + GRACE_MS, true
    return deliveries.hold(sub, pointer)
  end
  tx.acting_for(claim.agent, deliveries.fail, sub, pointer, {
    outcome = "expired",
    error = lost_its_holder and "The agent's sidecar went away." or "No ack came within ack_timeout.",
    costs = not (claim.free or lost_its_holder and claim.is_early),
  })
end

return function(sub)
  local claimed = tx.key("claimed", sub.name)
  for _, sequence in tx.in_time(redis.call("ZRANGE", claimed, "-inf", tx.now, "BYSCORE", "LIMIT", 0, AT_ONCE)) do
    -- The end of one delivery may have cancelled another, through a hook.
    local pointer = queue.load(sub.name, sequence)
    if pointer then run_out(sub, pointer) end
  end
  queue.promote(sub, AT_ONCE)

  tx.clear_timer("queue", sub.name)
  for _, kind in ipairs({ "claimed", "delayed" }) do
    local due = redis.call("ZRANGE", tx.key(kind, sub.name), 0, 0, "WITHSCORES")[2]
    if due then tx.timer("queue", sub.name, tonumber(due)) end
  end
  use("placing").place_staged(sub.name) -- not at the batch's end, so that a claim that sweeps finds them
  queue.wake(sub.name)
end
