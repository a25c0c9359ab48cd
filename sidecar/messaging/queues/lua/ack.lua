-- Complete a delivery, together with everything in the ack or not at all.
-- Arguments: id, parts = {{module, value}, ...} (nil if the caller found no claim to prepare them for)
--            A part's module has check(value, ack), which returns true or `tx.refuse(...)`, and apply(value, ack).
--            One that sets `ack.park_on` keeps the pointer, and must see to its end; see `parking`.
-- Result:    {subscription, duplicate, emitted, and whatever else the parts put into `ack.reply`}
local queue, deliveries = use("queue"), use("deliveries")
local sub, pointer, settled = deliveries.find_to_settle(args.id)

if settled and settled.outcome == "acked" then
  tx.hook("counted", "duplicates_suppressed", 1, "ack")
  tx.relay(settled.outbox)
  settled.reply.duplicate = true
  return settled.reply
end
if not (sub and args.parts) or pointer.claim.state == "nacked" then return tx.refuse("delivery_lost") end

local ack =
  { subscription = sub, pointer = pointer, reply = { subscription = sub.name, duplicate = false, emitted = {} } }
for _, part in ipairs(args.parts) do
  if not use(part.module).check(part.value, ack) then return end
end

for _, part in ipairs(args.parts) do
  use(part.module).apply(part.value, ack)
end
if ack.park_on then
  use("parking").park(sub, pointer, ack.park_on)
else
  deliveries.finish(sub, pointer, "acked")
  deliveries.audit("delivery.acked", sub, pointer)
  pointer.is_acked = true -- for the hook `removed`
  queue.remove(sub, pointer)
end
deliveries.remember(args.id, { outcome = "acked", reply = ack.reply, outbox = tx.outbox() })
-- A claim that came with the ack must not pass the ack's own events, which are not queued yet.
deliveries.just_acked = not tx.outbox() and args.id
return ack.reply
