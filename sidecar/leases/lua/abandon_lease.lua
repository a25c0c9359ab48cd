-- A caller has gone without its answer: it is left neither waiting nor holding.
-- Arguments: name, waiter, receipt
-- Result:    whether it was either
local lease, id = use("lease")(args.name), args.waiter.id
if lease:holder(id) and tx.withdraw_receipt(args.receipt) then return lease:release(id) end
local was_waiting = lease.line:leave(id)
lease:advance()
return was_waiting
