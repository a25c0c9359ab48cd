-- Create a budget or change its limits. What is left in each bucket stays, up to the new burst.
-- Arguments: name, limits (JSON), only_if_absent
-- Result:    {outcome = "created" | "kept" | "changed", view}
local before = use("budget")(args.name)
if before and (args.only_if_absent or before.text == args.limits) then
  return { outcome = "kept", view = before:view() }
end
if tx.full and not before then return tx.refuse("storage_full", tx.full) end

if before then before:save() end -- the time until now counts at the old rates
use("definitions").put("budget", args.name, args.limits)
local budget = use("budget")(args.name)
budget:save()
budget:advance()
tx.audit(before and "budget.changed" or "budget.created", { budget = args.name })
return { outcome = before and "changed" or "created", view = budget:view() }
