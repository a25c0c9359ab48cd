-- A caller has gone without its answer: it is left neither waiting nor holding.
-- Arguments: name, waiter
-- Result:    whether it was holding
local lease, waiter = use("lease")(args.name), args.waiter
if lease:holder(waiter.id) and tx.withdraw_receipt(waiter.receipt) then return lease:release(waiter.id) end
lease.line:leave(waiter.id)
lease:advance()
return false
