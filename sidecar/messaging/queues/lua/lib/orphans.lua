-- The deliveries that were out when their subscription was deleted. No ack finds them, and they are ended in turn.
--   orphans:DELETED, orphan_pointers:DELETED  what were its `claimed` and `pointers`; DELETED is "<incarnation> <name>"
-- The second also has `by`, the agent that deleted it.
local deliveries = use("deliveries")
local RESUME_MS = 1000
local orphans = {}

local function cancel_some(deleted, resume_ms)
  local claimed, pointers = tx.key("orphans", deleted), tx.key("orphan_pointers", deleted)
  local sub = { name = string.match(deleted, " (.*)") }
  local by = redis.call("HGET", pointers, "by") or nil
  tx.clear_timer("cancel", deleted)
  repeat
    local sequence = redis.call("ZPOPMIN", claimed)[1]
    if not sequence then
      redis.call("UNLINK", pointers)
      return false
    end
    local pointer = cmsgpack.unpack(redis.call("HGET", pointers, sequence))
    pointer.blocks = nil -- the lanes under this name may be a new subscription's
    tx.acting_for(by, deliveries.cancel_orphan, sub, pointer)
  until not tx.has_time()
  tx.timer("cancel", deleted, tx.now + resume_ms)
  return true
end

-- True if there are more.
function orphans.cancel(deleted) return cancel_some(deleted, RESUME_MS) end

function orphans.adopt(sub)
  if redis.call("EXISTS", tx.key("claimed", sub.name)) == 0 then return end
  local deleted = sub.incarnation .. " " .. sub.name
  redis.call("RENAME", tx.key("claimed", sub.name), tx.key("orphans", deleted))
  redis.call("RENAME", tx.key("pointers", sub.name), tx.key("orphan_pointers", deleted))
  redis.call("HSET", tx.key("orphan_pointers", deleted), "by", tx.actor())
  cancel_some(deleted, 0)
end

return orphans
