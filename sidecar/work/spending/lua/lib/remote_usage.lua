-- Applies the message "task_usage": a remote task has spent something, or a reservation for it has ended.
--   released:ID  string  a reservation was given up before it was made, so its call is on its way and must not make it
local RELEASED_MS = 10 * 60 * 1000
local caps, reservations = use("caps"), use("reservations")

local function apply(bill)
  local line = use("owners").line_of(bill.owner)
  if not line then return end
  local reservation, estimated
  if bill.id then
    reservation, estimated = reservations.find(bill.id)
    if not (reservation or estimated) then redis.call("SET", tx.key("released", bill.id), 1, "PX", RELEASED_MS) end
  end
  for _, cap in ipairs(reservations.settle(bill.id, reservation, estimated, bill, line)) do
    if bill.usage and bill.usage[use("usage").COST] < 0 then caps.lift(cap) end -- an estimate was too high
    if bill.is_reported and cap.spent > cap.limit then caps.reach(cap) end
  end
end

return { apply = apply }
