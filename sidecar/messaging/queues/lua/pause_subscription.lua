-- Stop or resume dispatch. Events go on being queued, and deliveries that are out can be settled.
-- Arguments: name, paused
-- Result:    the status
local subscriptions = use("subscriptions")
local sub = subscriptions.get(args.name)
if not sub then return subscriptions.not_found(args.name) end

if (sub.paused or false) ~= args.paused then
  sub.paused = args.paused
  sub = subscriptions.save(sub)
  tx.audit(args.paused and "subscription.paused" or "subscription.resumed", { subscription = sub.name })
end
use("queue").wake(sub.name)
return use("status")(sub)
