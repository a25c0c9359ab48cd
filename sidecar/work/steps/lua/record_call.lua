-- Keep a call's reply as the next recording of its request, or else list the call with the reason that it has none.
-- Arguments: id (of the delivery), entry (see `Entry`), is_repeat (an earlier try may have got through)
-- Result:    false if the work has too many calls
local deliveries = use("deliveries")
local sub, pointer = deliveries.find_current(args.id)
if not sub then return tx.refuse("delivery_lost") end

local calls, claim, entry = use("calls").of(sub, pointer), pointer.claim, args.entry
local request = calls:request(entry.digest, claim)
if args.is_repeat and calls:place_of(request, entry.call) then return true end

entry.attempt, entry.ended_at = claim.attempt, tx.now
local serial = calls:add(entry)
if serial and entry.blobs then
  for _, ref in ipairs(entry.blobs) do
    use("blobs").keep(ref)
  end
  request.used = request.used + 1
  table.insert(request.serials, request.used, serial)
  calls:put(entry.digest, request)
  local last = calls.summary.last or { fence = claim.fence, call = entry.call, replayed = 0 }
  if last.call == entry.call then last.serial = serial end
  calls.summary.last = last
end
calls:save()
deliveries.audit(serial and entry.blobs and "call.recorded" or "call.not_recorded", sub, pointer)
return serial ~= nil
