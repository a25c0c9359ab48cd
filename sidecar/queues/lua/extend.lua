-- Let a claim last from now. One that has lapsed is taken up again, if nothing has replaced it or taken its room.
-- Arguments: id, ttl_ms (else the ack_timeout), progress (JSON)
-- Result:    when it expires
local deliveries = use("deliveries")
local sub, pointer = deliveries.find(args.id)
if not sub or pointer.claim.state == "nacked" then return tx.refuse("delivery_lost") end

if pointer.claim.state == "lapsed" then
  if use("queue").room_in_flight(sub) <= 0 then return tx.refuse("delivery_lost") end
  use("queue").withdraw(sub, pointer)
  deliveries.audit("delivery.resumed", sub, pointer)
end
pointer.claim.progress = args.progress or pointer.claim.progress
deliveries.claim(sub, pointer, args.ttl_ms or math.ceil(sub.rules.ack_timeout * 1000))
use("queue").wake(sub.name)
return pointer.claim.expires_at
