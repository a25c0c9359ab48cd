-- Let nobody take for a while. A pause never shortens one that is running.
-- Arguments: name, for_ms (nil to end the pause), provider (whose rate limit asks for it, if any),
--            if_pause_id (only if this is the running pause)
-- Result:    the view
local budget, pause = use("budget")(args.name), use("budget_pause")
if not budget then return use("no_budget")(args.name) end

local running = pause.id(budget.state)
if args.if_pause_id and args.if_pause_id ~= running then
  local detail = running and "The budget has been paused again since then, and stays paused. Look at its new pause."
  return tx.refuse("pause_changed", detail or "That pause has ended already, and the budget is active.")
end

local reason = args.for_ms and (args.provider and "rate_limited" or "requested")
if reason then
  pause.add(budget.state, reason, args.provider, tx.now + args.for_ms)
else
  pause.clear(budget.state)
end
budget:save()
budget:advance()
local record = { budget = args.name, reason = reason, provider = args.provider, ["for"] = reason and args.for_ms / 1000 }
tx.audit(args.for_ms and "budget.paused" or "budget.resumed", record)
return budget:view()
