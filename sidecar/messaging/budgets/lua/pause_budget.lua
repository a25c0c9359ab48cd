-- Let nobody take for a while. A pause never shortens one that is running.
-- Arguments: name, for_ms (nil to end the pause)
-- Result:    the view
local budget = use("budget")(args.name)
if not budget then return use("no_budget")(args.name) end

budget.state.paused_until = args.for_ms and math.max(budget.state.paused_until or 0, tx.now + args.for_ms)
budget:save()
budget:advance()
tx.audit(args.for_ms and "budget.paused" or "budget.resumed", { budget = args.name })
return budget:view()
