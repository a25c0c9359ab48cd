-- A caller has gone without its answer: it leaves the line, and what it took goes back.
-- Arguments: name, waiter
-- Result:    whether it had taken anything
local budget, waiter = use("budget")(args.name), args.waiter
if not budget then return false end

local key = tx.key("taken", waiter.id)
local packed = redis.call("GET", key)
local is_refunded = packed and tx.withdraw_receipt(waiter.receipt)
if is_refunded then
  redis.call("DEL", key)
  local ticket, nothing = cmsgpack.unpack(packed), {}
  for dimension in pairs(ticket.cost or {}) do
    nothing[dimension] = 0
  end
  budget:close_ticket(ticket, nothing)
end
budget.line:leave(waiter.id)
budget:advance()
return is_refunded
