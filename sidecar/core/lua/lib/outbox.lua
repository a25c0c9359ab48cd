-- Entries that a transition has decided on, until they are in the log and admitted. An item's id is a fence.
--   outbox        hash    id -> entries
--   outbox_order  sorted  the ids
-- Entries that are too large for one script come ahead of it, and are held: in the hash, but not yet in the order.
local HELD_MS = 60 * 1000
local outbox = {}

function outbox.put(id, entries)
  redis.call("HSET", tx.key("outbox"), id, cmsgpack.pack(entries))
  redis.call("ZADD", tx.key("outbox_order"), id, id)
end

function outbox.hold(entries)
  local id = tx.text(tx.fence())
  redis.call("HSET", tx.key("outbox"), id, cmsgpack.pack(entries))
  tx.chore("held_entries", id, tx.now + HELD_MS)
  return id
end

function outbox.release(id)
  redis.call("ZADD", tx.key("outbox_order"), id, id)
  tx.clear_timer("held_entries", id)
end

function outbox.get(id)
  local packed = redis.call("HGET", tx.key("outbox"), id)
  if packed then return cmsgpack.unpack(packed), #packed end
end

function outbox.has(id) return redis.call("HEXISTS", tx.key("outbox"), id) == 1 end

function outbox.clear(id)
  redis.call("HDEL", tx.key("outbox"), id)
  redis.call("ZREM", tx.key("outbox_order"), id)
end

return outbox
