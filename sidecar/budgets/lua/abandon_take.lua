-- A caller has gone without its answer: it leaves the line, and what it took goes back.
-- Arguments: name, waiter, receipt
-- Result:    whether there was either
local budget, id = use("budget")(args.name), args.waiter.id
if not budget then return true end

local ticket = redis.call("GET", tx.key("taken", id))
local is_refunded = ticket and tx.withdraw_receipt(args.receipt)
if is_refunded then
  redis.call("DEL", tx.key("taken", id))
  budget:charge(cmsgpack.unpack(ticket).cost, -1)
end
local was_waiting = budget.line:leave(id)
budget:advance()
return is_refunded or was_waiting
