-- Arguments: name, fire (see `Schedule:fire`)
-- Result:    see `Firing`
local schedule = use("schedule").get(args.name)
if not schedule then return use("schedule").not_found(args.name) end
args.fire.is_manual = true
local fired = schedule:fire(args.fire)
schedule:save()
if schedule.state.pending[1] then tx.timer("schedule", args.name, tx.now + 1000) end -- in case the caller dies
return fired
