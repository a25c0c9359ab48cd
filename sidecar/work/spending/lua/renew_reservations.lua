-- A sidecar shows that its calls are still open.
-- Arguments: ids, cursor, hold_ms
-- Result:    an empty page
local reservations = use("reservations")
tx.answer_early()
return use("pages").of_list(args.ids, args.cursor, function(id)
  local reservation = reservations.get(id)
  if not reservation then return end
  reservation.graced = nil
  reservations.keep(id, reservation, args.hold_ms)
  tx.spend(15)
end)
