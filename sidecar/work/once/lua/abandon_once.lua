-- A caller has gone without its answer, so it will not act: it is left neither waiting nor with the claim.
-- Arguments: name, waiter
-- Result:    whether it had the claim
local once, waiter = use("once")(args.name), args.waiter
local is_undone = once:is_open_for(waiter.id) and tx.withdraw_receipt(waiter.receipt)
if is_undone then once:undo_claim() end
once.line:leave(waiter.id)
once:advance()
return is_undone
