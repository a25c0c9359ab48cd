-- A subscription has been created, or a recovery has rebuilt its queue: its tasks may need to be queued again.
local sub = ...
if redis.call("COPY", tx.key("addressed", sub.name), tx.key("requeue", sub.name), "REPLACE") == 1 then
  tx.timer("requeue", sub.name, tx.now)
end
