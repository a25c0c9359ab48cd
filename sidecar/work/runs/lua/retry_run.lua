-- Give failed tasks another chance, and with them the skipped ones and those that a deadline cut off.
-- Arguments: id
-- Result:    whether there is more on the agenda
local run = use("run").get(args.id)
if not run then return use("run").not_found(args.id) end
if run.ending or run.state == "cancelled" then
  return tx.refuse("run_conflict", "A run that has been cancelled, or is just ending, cannot be retried.")
end

if run.state ~= "done" and run.counts.failed + run.counts.cancelled > 0 then
  run:reopen()
  use("agenda").add(run, "retry")
end
return use("agenda").advance(run, true)
