-- A repeated `next` hands the same deliveries out, so they are now this sidecar's to look after.
local script, value, args = ...
if script ~= "claim" then return end
for _, claimed in ipairs(value) do
  local sub, pointer = use("deliveries").find(claimed.id)
  if sub and pointer.claim.state == "claimed" then
    if pointer.claim.instance ~= tx.instance then
      tx.signal("delivery_ended", { claimed.id, "moved" }, pointer.claim.instance)
    end
    pointer.claim.instance = tx.instance
    -- The repeat may have come by another transport, and only a connection renews a hold.
    pointer.claim.held_until, pointer.claim.graced = args.hold_ms and tx.now + args.hold_ms, nil
    use("deliveries").hold(sub, pointer)
  end
end
