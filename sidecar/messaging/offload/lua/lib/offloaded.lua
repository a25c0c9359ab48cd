-- Pointers whose events have a copy among the blobs. The pointer's `copy` is the reference.
--   copies_of:INCARNATION  sorted  the references that a subscription has, by the event's sequence
--   copies_of:released     sorted  those whose pointers are gone. A dead letter may still need one for its own copy.
local queue = use("queue")
local offloaded = {}

function offloaded.mark(sub, pointer, copy)
  if pointer.copy then offloaded.release(sub, pointer) end -- a recovery's back-fill had put it back into the log
  pointer.copy = copy
  queue.save(sub.name, pointer)
  use("blobs").keep(copy)
  redis.call("ZADD", tx.key("copies_of", sub.incarnation), pointer.sequence, copy)
  redis.call("ZADD", tx.key("unsettled", sub.name), queue.OFFLOADED + pointer.sequence, pointer.sequence)
end

function offloaded.release(sub, pointer)
  redis.call("ZREM", tx.key("copies_of", sub.incarnation), pointer.copy)
  redis.call("ZADD", tx.key("copies_of", "released"), pointer.sequence, pointer.copy)
  tx.chore("offload", "released", tx.now + 1000)
end

return offloaded
