-- A sidecar gives back deliveries that its agent no longer has, or never got. They are ready again at once.
-- Arguments: ids, error, costs (an attempt), give_up;
--            receipt (of the `next` that never handed them out, if it has one)
-- Result:    how many were still claimed
local deliveries = use("deliveries")
local released = 0
for _, id in ipairs(args.ids) do
  local sub, pointer = deliveries.find(id)
  if sub and pointer.claim.state == "claimed" then
    if released == 0 and not tx.withdraw_receipt(args.receipt) then return 0 end
    deliveries.fail(
      sub,
      pointer,
      { outcome = "released", error = args.error, costs = args.costs, give_up = args.give_up }
    )
    released = released + 1
  end
end
return released
