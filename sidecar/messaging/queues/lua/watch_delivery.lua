-- Arguments: id, watch (the caller waits on the topic "delivery:ID"), has_waited
-- Result:    "claimed" or "expired" while an ack could still complete the delivery;
--         then "acked", "nacked", "dead" or "suspended" while that is known; else nil
local deliveries = use("deliveries")
local sub, pointer, settled = deliveries.find(args.id)
if not sub or pointer.claim.state == "nacked" then
  -- A wake reaches one sidecar, and others may be watching too.
  if args.has_waited then deliveries.wake_watchers(args.id) end
  return sub and "nacked" or settled and settled.outcome
end
if args.watch and not pointer.claim.is_watched then
  pointer.claim.is_watched = true
  use("queue").save(sub.name, pointer)
end
tx.answer_early() -- a claim may be lost anyway
return pointer.claim.state == "claimed" and "claimed" or "expired"
