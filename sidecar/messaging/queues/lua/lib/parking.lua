-- Pointers whose work goes on elsewhere. One is neither ready, delayed nor claimed, but keeps its place in an order.
--   parked:NAME  sorted  sequences
-- The pointer's `parked` is whatever the ack part that parked it wants to keep.
local queue, deliveries = use("queue"), use("deliveries")
local parking = {}

function parking.park(sub, pointer, note)
  pointer.parked, pointer.attempts, pointer.result = note, pointer.claim.attempt, nil
  deliveries.finish(sub, pointer, "acked")
  deliveries.audit("delivery.parked", sub, pointer)
  redis.call("ZADD", tx.key("parked", sub.name), pointer.sequence, pointer.sequence)
  queue.save(sub.name, pointer)
  queue.wake(sub.name)
  tx.hook("parked", sub, pointer)
end

local function unpark(sub, pointer, verdict)
  pointer.parked = nil
  redis.call("ZREM", tx.key("parked", sub.name), pointer.sequence)
  tx.hook("unparked", sub, pointer, verdict)
end

-- `verdict` is {result (JSON), error (if the work has failed)}.
function parking.complete(sub, pointer, verdict)
  unpark(sub, pointer, verdict)
  deliveries.audit("delivery.acked", sub, pointer, pointer.claim.agent)
  queue.remove(sub, pointer)
end

-- Dispatch it again, unless its attempts are used up.
function parking.retry(sub, pointer, reason)
  unpark(sub, pointer, nil)
  deliveries.audit("delivery.expired", sub, pointer, pointer.claim.agent)
  if pointer.attempts >= (pointer.max_attempts or sub.rules.max_attempts) then
    queue.remove(sub, pointer, true)
    return use("dead").create(sub, pointer, reason)
  end
  pointer.artifacts = nil
  queue.save(sub.name, pointer)
  queue.offer(sub, pointer)
end

return parking
