-- Arguments: name, settings (JSON; without them, the tenant's own are removed), only_if_absent
-- Result:    "created", "changed", "kept" or "removed"
local before = use("definitions").get("tenant", args.name)
if not (before or args.settings) then
  return tx.refuse("not_found", "The tenant " .. cjson.encode(args.name) .. " has no settings of its own.")
end
if before == args.settings or (before and args.only_if_absent) then return "kept" end
if tx.full and not before then return tx.refuse("storage_full", tx.full) end

local outcome = not before and "created" or args.settings and "changed" or "removed"
use("tenant").define(args.name, args.settings)
local cap = args.settings and cjson.decode(args.settings).max_cost
tx.audit("tenant." .. outcome, { tenant = args.name, max_cost = cap and cap.usd, per = cap and cap.per })
tx.hook("tenant_defined", args.name)
return outcome
