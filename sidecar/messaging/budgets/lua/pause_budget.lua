-- Let nobody take for a while. A pause never shortens one that is running.
-- Arguments: name, for_ms (nil to end the pause), provider (whose rate limit asks for it, if any)
-- Result:    the view
local budget = use("budget")(args.name)
if not budget then return use("no_budget")(args.name) end

budget.state.paused_until = args.for_ms and math.max(budget.state.paused_until or 0, tx.now + args.for_ms)
budget:save()
budget:advance()
local reason = args.for_ms and (args.provider and "rate_limited" or "requested")
local record = { budget = args.name, reason = reason, provider = args.provider, ["for"] = reason and args.for_ms / 1000 }
tx.audit(args.for_ms and "budget.paused" or "budget.resumed", record)
return budget:view()
