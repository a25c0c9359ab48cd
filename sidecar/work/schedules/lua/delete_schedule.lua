-- Arguments: name
local schedule = use("schedule").get(args.name)
if not schedule then return use("schedule").not_found(args.name) end
schedule:destroy()
tx.audit("schedule.deleted", { schedule = args.name })
return true
