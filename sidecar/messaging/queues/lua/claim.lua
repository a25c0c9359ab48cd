-- The gate: turn ready pointers into deliveries.
-- Arguments: name, max, max_bytes; seed (a secret from which the ids derive, so that the caller knows them even if the
--            reply is lost); ttl_ms (else the ack_timeout); hold_ms (if they are tied to a connection);
--            final (an empty result is worth a receipt too); taken (by the earlier scripts of the same request);
--            wait_ms (the caller goes on waiting) and on (its sidecar, if an admit claims for it): see `early_claim`
--            after (a delivery whose ack must have come just before, in this batch)
-- Result:    {claim, ...}
local subscriptions, queue, deliveries = use("subscriptions"), use("queue"), use("deliveries")
if args.after and args.after ~= deliveries.just_acked then return tx.refuse("claim_again") end
local sub = subscriptions.get(args.name)
if not sub then return subscriptions.not_found(args.name) end

local timer = tx.first("sweep " .. sub.name) and redis.call("ZSCORE", tx.key("timers"), "queue\n" .. sub.name)
-- A sidecar that has taken the timer has put it off, and may not have placed what is staged yet.
local has_staged = timer and redis.call("EXISTS", tx.key("staged", sub.name)) == 1
if timer and (tonumber(timer) <= tx.now or has_staged and use("placing").is_behind(sub.name)) then use("sweep")(sub) end

local claims, bytes = {}, 0
for i = 1, queue.dispatchable(sub.name, args.max) do
  if bytes >= args.max_bytes then break end
  local pointer, is_cut_short = queue.pop(sub)
  if is_cut_short and i == 1 then return tx.refuse("claim_again") end -- other work may be behind the capped
  if not pointer then break end
  deliveries.forget(pointer)
  pointer.tries = pointer.tries + 1
  pointer.claim = {
    id = string.sub(redis.sha1hex(args.seed .. tx.text((args.taken or 0) + i)), 1, 32),
    attempt = pointer.attempts + 1,
    fence = tx.fence(),
    agent = tx.actor(),
    instance = args.on or tx.instance,
    since = tx.now,
    state = false, -- these two are named so that the table need not grow
    expires_at = false,
    held_until = args.hold_ms and tx.now + args.hold_ms,
  }
  if args.on then pointer.claim.is_early = true end
  deliveries.claim(sub, pointer, args.ttl_ms or math.ceil(sub.rules.ack_timeout * 1000))
  deliveries.audit("delivery.dispatched", sub, pointer)
  claims[i], bytes = deliveries.describe(sub, pointer), bytes + pointer.size
end

if #claims > 0 and sub.rules.breaker then use("breaker").dispatched(sub.name, claims[1]) end
if #claims > 0 and sub.rules.budget then use("budget")(sub.rules.budget):charge({ requests = #claims }, 1) end
if #claims == 0 and not args.final then tx.no_receipt() end
if #claims == 0 and args.wait_ms then use("early_claim").register(sub, args.seed, args.wait_ms) end
queue.wake(sub.name)
-- A lost claim is dispatched again. But it must not undo a charge, nor have passed an ack that is lost with it.
local may_be_lost = not sub.rules.budget and sub.rules.order == "none" and tx.is_fence_reserved()
if #claims == 0 or may_be_lost then tx.answer_early() end
return claims
