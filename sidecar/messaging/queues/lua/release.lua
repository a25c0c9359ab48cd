-- A sidecar gives back deliveries that its agent no longer has, or never got. They are ready again at once.
-- Arguments: ids, cursor, error, costs (an attempt), give_up;
--            receipt (of the `next` that never handed them out, if it has one)
-- Result:    a page of those that were still claimed
local deliveries = use("deliveries")
local failure = { outcome = "released", error = args.error, costs = args.costs, give_up = args.give_up }
local is_undone
return use("pages").of_list(args.ids, args.cursor, function(id, add)
  local sub, pointer = deliveries.find(id)
  if not (sub and pointer.claim.state == "claimed") then return end
  if is_undone == nil then is_undone = tx.withdraw_receipt(args.receipt) end
  if is_undone then
    deliveries.fail(sub, pointer, failure)
    add(id)
  end
end)
