-- Serves a schedule's timer, a step at a time. A step counts only if the schedule is still as its sidecar saw it.
-- Arguments: name; started (a pending run's id) with its error, if it was refused;
--            or version and cursor, with missed_through and fire (see `Schedule:fire`), or with sleep_until
-- Result:    see `Schedule`; nil if there is nothing to do until the timer is next due
local RETRY_MS = 4000
local schedule = use("schedule").get(args.name)
if not schedule then return tx.clear_timer("schedule", args.name) end
local state = schedule.state
local is_as_seen = args.version == state.version and args.cursor == state.cursor

if state.pending[1] and state.pending[1].id == args.started then
  schedule:report(table.remove(state.pending, 1), args.error and "failed" or "fired", args.error)
end
if state.queued and not schedule:is_busy() then
  schedule:begin_run(state.queued)
  schedule:drop_queued()
end
if is_as_seen and args.missed_through then
  tx.audit("schedule.missed", { schedule = args.name, after = state.cursor, through = args.missed_through })
  state.cursor = args.missed_through
end
if is_as_seen and args.fire then
  state.cursor = args.fire.slot
  schedule:fire(args.fire)
end
schedule:save()

tx.clear_timer("schedule", args.name)
if not state.pending[1] and (schedule.record.paused or (is_as_seen and args.sleep_until)) then
  if not schedule.record.paused and args.sleep_until > 0 then tx.timer("schedule", args.name, args.sleep_until) end
  return nil
end
tx.chore("schedule", args.name, tx.now + RETRY_MS)
return schedule:view()
