-- Announces when a backlog reaches `max_backlog`, and when it is well below again.
--   saturated  set  the subscriptions in between
local RECOVERED_SHARE = 0.8 -- with no margin, a full queue would announce twice for every event

return function(sub)
  local limit, backlog = sub.rules.max_backlog, use("queue").backlog(sub.name)
  local change
  if limit and backlog >= limit then
    change = redis.call("SADD", tx.key("saturated"), sub.name) == 1 and "saturated"
  elseif not limit or backlog <= limit * RECOVERED_SHARE then
    change = redis.call("SREM", tx.key("saturated"), sub.name) == 1 and "recovered"
  end
  if not change then return end

  tx.audit("subscription." .. change, { subscription = sub.name })
  -- One that takes these events could keep itself going with its own for ever.
  local types = " " .. sub.types
  if not (string.find(types, " sidecar%.[*>]") or string.find(types, " sidecar%.subscription%.")) then
    local data = { subscription = sub.name, backlog = backlog, max_backlog = limit }
    tx.announce("sidecar.subscription." .. change, { subject = sub.name }, data)
  end
end
