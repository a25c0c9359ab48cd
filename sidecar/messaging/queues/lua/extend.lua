-- Let a claim last from now. One that has lapsed is taken up again, if nothing has replaced it or taken its room.
-- Arguments: id, ttl_ms (else the ack_timeout), never_shorten, progress (JSON)
-- Result:    {expires_at, resumed (the claim, if it had lapsed and is now this sidecar's to look after)}
local queue, deliveries = use("queue"), use("deliveries")
local sub, pointer = deliveries.find_to_settle(args.id)
if not sub or pointer.claim.state == "nacked" then return tx.refuse("delivery_lost") end

local has_lapsed = pointer.claim.state == "lapsed"
if has_lapsed then
  local has_room = queue.room_in_flight(sub) > 0 and use("ready").has_room_for(sub, pointer)
  if not (has_room and use("placing").has_turn(sub, pointer)) then return tx.refuse("delivery_lost") end
  queue.withdraw(sub, pointer)
  pointer.claim.instance = tx.instance
  deliveries.audit("delivery.resumed", sub, pointer)
end
pointer.claim.progress, pointer.claim.heard_at = args.progress or pointer.claim.progress, tx.now
local ttl_ms = args.ttl_ms or math.ceil(sub.rules.ack_timeout * 1000)
deliveries.claim(sub, pointer, args.never_shorten and math.max(ttl_ms, pointer.claim.expires_at - tx.now) or ttl_ms)
if pointer.claim.held_until then deliveries.show_life(args.id, pointer.claim.instance) end
tx.hook("extended", sub, pointer)
queue.wake(sub.name)
return { expires_at = pointer.claim.expires_at, resumed = has_lapsed and deliveries.describe(sub, pointer) or nil }
