-- A caller has gone without its answer, so it will not act: it is left neither waiting nor with the claim.
-- Arguments: name, waiter, receipt
-- Result:    whether it was either
local once, id = use("once")(args.name), args.waiter.id
if once.token == id and tx.withdraw_receipt(args.receipt) then return once:release(id) end
local was_waiting = once.line:leave(id)
once:advance()
return was_waiting
