-- Fail the ended steps of a piece of work whose results an erasure covers, and drop those results.
-- Arguments: erasure, work, run (to be brought back if it is archived), after (a serial)
-- Result:    the serial to go on after, or nil
local steps = use("step")
if args.run and not use("run").get(args.run) then return use("run").not_found(args.run) end
local work = use("work").get(args.work)
local run = work and work.run and use("run").get(work.run)
if not work or (work.run and not run) then return nil end -- what is left in Redis of an archived run

for serial = args.after + 1, work.serial do
  local step = steps.at(work, serial)
  local source = step and step.state ~= "waiting" and step.error ~= "erased" and steps.source(step)
  if source then source.erasure = args.erasure end
  if source and tx.is_erased(source) then
    steps.drop_result(work, step)
    step.state, step.error, step.blob, step.size = "failed", "erased", nil, nil
    steps.save(work, step)
    steps.audit("step.erased", work, step)
    tx.hook("copy_erased", args.erasure, run)
    if run then run:touch() end
  end
  if not tx.has_time() then return serial end
end
