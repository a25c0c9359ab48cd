-- A sidecar looks after deliveries that it handed out.
-- Arguments: ids, cursor; hold_ms (renew their tie to a connection); untie (end that tie);
--            free (the sidecar is shutting down, so running out costs no attempt)
-- Result:    a page of the ids of those that are not claimed any more
local deliveries = use("deliveries")
return use("pages").of_list(args.ids, args.cursor, function(id, add)
  local sub, pointer = deliveries.find(id)
  local claim = pointer and pointer.claim
  if not claim or claim.state ~= "claimed" then
    add(id)
  elseif args.hold_ms and claim.held_until or args.untie or args.free then
    if args.untie then claim.held_until = nil end
    if args.hold_ms and claim.held_until then
      claim.held_until, claim.graced, claim.is_early = tx.now + args.hold_ms, nil, nil
    end
    claim.free = args.free or claim.free
    deliveries.hold(sub, pointer)
  end
end)
