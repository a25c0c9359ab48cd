-- Give failed tasks another chance, and with them the skipped ones and those that a deadline cut off.
-- Arguments: id, if_version, if_failed (how many tasks), forget;
--            only (lists of names, each followed by a line break), objection (why those cannot be retried)
-- Result:    whether there is more on the agenda
local run = use("run").get(args.id)
if not run then return use("run").not_found(args.id) end
if not (run:is_as_seen(args.if_version) and run:may_be_retried()) then return end
if args.if_failed and args.if_failed ~= run.counts.failed then
  local detail = "The number of failed tasks has gone from %d to %d since you looked, so nothing was changed."
  return tx.refuse("run_conflict", string.format(detail, args.if_failed, run.counts.failed))
end

if args.objection then return tx.refuse("run_conflict", args.objection) end
if args.only and run.state == "done" then return tx.refuse("run_conflict", "The run is done without these tasks.") end

local agenda = use("agenda")
if run.state ~= "done" and run.counts.failed + run.counts.cancelled > 0 then
  run:reopen()
  for _, names in ipairs(args.only or {}) do
    agenda.push(run, { step = "retry", names = names, to = #names, forget = args.forget })
  end
  if args.only then
    agenda.resume(run, args.forget)
  else
    agenda.push(run, { step = "retry", to = redis.call("STRLEN", run:key("names")), forget = args.forget })
  end
end
return agenda.advance(run, true)
