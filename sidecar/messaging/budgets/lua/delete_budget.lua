-- Arguments: name
local budget = use("budget")(args.name)
if not budget then return use("no_budget")(args.name) end

budget.line:destroy()
use("definitions").put("budget", args.name, nil)
redis.call("DEL", tx.key("buckets", args.name))
tx.clear_timer("budget", args.name)
tx.audit("budget.deleted", { budget = args.name })
return true
