-- Leases that end with a delivery. They are noted in its claim, as `leases` = {{name, token}, ...}.
local ties = {}

function ties.tie(sub, pointer, name, holder)
  local head = use("queue").head(pointer)
  holder.run, holder.event, holder.traceparent = head.run, head.event, head.traceparent
  -- Those that have ended by themselves are dropped, so that the list does not grow with every acquire.
  local held = { { name, holder.token } }
  for _, tie in ipairs(pointer.claim.leases or {}) do
    if redis.call("HEXISTS", tx.key("holders", tie[1]), tie[2]) == 1 then table.insert(held, tie) end
  end
  pointer.claim.leases = held
  use("queue").save(sub.name, pointer)
end

function ties.release_all(claim)
  for _, tie in ipairs(claim.leases) do
    use("lease")(tie[1]):release(tie[2])
  end
  claim.leases = nil
end

return ties
