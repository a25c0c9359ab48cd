-- Give a delivery back.
-- Arguments: id, outcome ("retry", "busy" or "dead"), error, delay_ms (instead of the backoff), jitter (0 to 1),
--            forget (see `Forget`), forget_steps
-- Result:    {duplicate, dead}
local deliveries = use("deliveries")
local sub, pointer, settled = deliveries.find_to_settle(args.id)

if settled and settled.outcome == "dead" then
  tx.relay(settled.outbox)
  return { duplicate = true, dead = true }
end
if not sub then return tx.refuse("delivery_lost") end
if pointer.claim.state == "nacked" then
  if args.outcome == "dead" then return tx.refuse("delivery_lost") end
  use("queue").wake(sub.name)
  return { duplicate = true, dead = false }
end

local is_capped = pointer.claim.is_capped -- it waits for its cap, and has done nothing wrong
if pointer.work and not is_capped then tx.hook("nacking", sub, pointer, args) end

-- Busy answers are counted apart: they space out further ones, but do not lengthen the wait after a real failure.
local backoff, attempt = sub.rules.backoff, pointer.claim.attempt
local doublings = args.outcome == "busy" and pointer.tries - (pointer.suspensions or 0) - attempt or attempt - 1
local backoff_ms = 1000 * math.min(backoff.max, backoff.initial * 2 ^ math.min(doublings, 60))
local is_dead = deliveries.fail(sub, pointer, {
  outcome = "nacked",
  error = args.error,
  costs = args.outcome ~= "busy",
  give_up = args.outcome == "dead",
  delay_ms = args.delay_ms or not is_capped and math.ceil(backoff_ms * (1 - args.jitter / 4)) or nil,
})
if is_dead then
  deliveries.remember(args.id, { outcome = "dead", outbox = tx.outbox() })
  deliveries.show_life(args.id, pointer.claim.instance) -- a last attempt that expires also ends as "dead"
end
return { duplicate = false, dead = is_dead or false }
