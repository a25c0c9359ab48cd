-- Remove a subscription with its queue and its dead letters. Deliveries that are out are cancelled.
-- Arguments: name
local subscriptions, queue = use("subscriptions"), use("queue")
local sub = subscriptions.get(args.name)
if not sub then return subscriptions.not_found(args.name) end

use("orphans").adopt(sub)
queue.destroy(sub.name)
if sub.rules.budget then redis.call("SREM", tx.key("starved", sub.rules.budget), sub.name) end
subscriptions.remove(sub.name)
if redis.call("EXISTS", tx.key("dead", sub.name)) == 1 then
  redis.call("RENAME", tx.key("dead", sub.name), tx.key("discarded", sub.incarnation))
  use("dead").discard(sub.incarnation)
end
tx.hook("queue_deleted", sub)
tx.audit("subscription.deleted", { subscription = sub.name })
return true
