-- A proxied call begins under a delivery. Give it the next recording of its request, if there is one.
-- Arguments: id (of the delivery), call (an id of its own), digest (nil if it is no POST, or not yet read),
--            about (see `About`)
-- Result:    see `Begun`
local deliveries = use("deliveries")
local sub, pointer, settled = deliveries.find_current(args.id)
if not sub then
  if not settled then deliveries.show_life(args.id) end
  return tx.refuse("delivery_lost")
end

local claim = pointer.claim
local begun = {
  left_ms = claim.state == "claimed" and claim.expires_at - tx.now or 0,
  ttl_ms = claim.expires_at - (claim.heard_at or claim.since),
  traceparent = use("queue").head(pointer).traceparent,
  owner = use("queue").owner(pointer),
}
if args.digest then
  local calls = use("calls").of(sub, pointer)
  local request, before = calls:request(args.digest, claim), calls.summary.last
  local serial = request.serials[request.used + 1]
  local replayed = (before and before.replayed or 0) + (serial and 1 or 0)
  calls.summary.last = { fence = claim.fence, call = args.call, serial = serial, replayed = replayed }
  if serial then
    local entry = calls:get(serial)
    entry.first_call = entry.first_call or entry.call
    entry.call, entry.replays, entry.replayed_at = args.call, (entry.replays or 0) + 1, tx.now
    request.used, begun.entry = request.used + 1, entry
    calls:put(serial, entry)
    calls:put(args.digest, request)
    deliveries.audit("call.replayed", sub, pointer)
  else
    calls:note_miss(claim, args.about)
    use("blobs").expect() -- its reply may break off, or prove too large, when parts of it are stored
  end
  calls:save()
end
-- Nothing rests on a miss: `record_call` does without what this has written.
if not begun.entry then tx.answer_early() end
return begun
