-- Stop or resume dispatch. Events go on being queued, and deliveries that are out can be settled.
-- Arguments: name, paused, version (if given, the SHA-1 that the record must have)
-- Result:    the status
local subscriptions = use("subscriptions")
local sub = subscriptions.get(args.name)
if not sub then return subscriptions.not_found(args.name) end
if args.version and args.version ~= redis.sha1hex(sub.text) then return tx.refuse("subscription_changed") end

if (sub.paused or false) ~= args.paused then
  -- `steered` gives each pause a version of its own, so that a late resume does not end a later pause.
  sub.paused, sub.steered = args.paused, tx.text(tx.fence())
  sub = subscriptions.save(sub)
  tx.audit(args.paused and "subscription.paused" or "subscription.resumed", { subscription = sub.name })
end
use("queue").wake(sub.name)
return use("status")(sub)
