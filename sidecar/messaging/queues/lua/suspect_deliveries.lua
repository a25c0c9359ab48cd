-- Which of these deliveries have been silent for a stale period, in which they have not been asked about either?
-- They count as asked about from now.
-- Arguments: ids, cursor, stale_ms
-- Result:    a page of {id, due_in_ms} for each that is still claimed; 0 means that the caller is to ask
local deliveries = use("deliveries")
return use("pages").of_list(args.ids, args.cursor, function(id, add)
  local sub, pointer = deliveries.find(id)
  if sub and pointer.claim.state == "claimed" then
    local due_in_ms = math.max(0, (pointer.claim.heard_at or pointer.claim.since) + args.stale_ms - tx.now)
    if due_in_ms == 0 then
      pointer.claim.heard_at = tx.now
      use("queue").save(sub.name, pointer)
      deliveries.audit("delivery.probed", sub, pointer)
      tx.hook("counted", "watchdog_fires", 1, "silent_delivery")
    end
    add({ id, due_in_ms })
  end
end)
