local sub, pointer = ...
if pointer.claim.heard_at then return end -- a lapsed claim that is taken up again
local measures = use("measures")
measures.count("dispatches", 1, sub.name)
if pointer.tries == 1 then
  local ready_at = math.max(pointer.queued_at, pointer.ready_at or 0)
  measures.observe("dispatch_delay_seconds", math.max(0, tx.now - ready_at), sub.name)
end
