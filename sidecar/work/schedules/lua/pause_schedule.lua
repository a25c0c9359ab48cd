-- Arguments: name, paused
local schedule = use("schedule").get(args.name)
if not schedule then return use("schedule").not_found(args.name) end

if args.paused ~= (schedule.record.paused or false) then
  schedule.record.paused = args.paused or nil
  schedule.state.cursor = math.max(schedule.state.cursor, tx.now)
  if args.paused then schedule:drop_queued() end
  schedule:redefine(args.paused and "schedule.paused" or "schedule.resumed")
end
return schedule:view()
