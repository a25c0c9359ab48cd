-- What a sidecar has found for a step that waits for an event, a run or a job.
-- Arguments: member, serial; outcome (see `step.finish`; nil if nothing has come) and its source (see `Owner`);
--            for an event: through (the log has no match before it that is free; with an outcome, it is the event's);
--            else: is_looking (as it was when the look began)
-- Result:    the next look, if there is more to see
local steps, waits = use("step"), use("waits")
local work, step = steps.find_open(args.member)
if not work or step.serial ~= args.serial then return nil end

local outcome, source = args.outcome, args.source or {}
if outcome and tx.is_erased(source) then outcome = not step.type and { state = "failed", error = "erased" } end
if outcome and (not step.type or waits.take(work, step, args.through)) then
  step.is_looking = nil
  if step.type then
    step.of_run, step.of_tenant, step.of_region = source.run, source.tenant, source.region
  end
  -- A child leads an erasure to its parent by itself.
  local run = work.run and not step.child and use("run").get(work.run)
  if run and (source.run or run.id) ~= run.id then run:note_copy("run", source.run) end
  if run and source.tenant and source.tenant ~= run.tenant then run:note_copy("tenant", source.tenant) end
  return steps.finish(work, step, outcome)
end

if step.type then
  step.after, step.not_before = math.max(step.after, args.through), nil
  if (step.through or 0) <= step.after then step.through = nil end
elseif step.is_looking == args.is_looking then
  step.is_looking = nil
end
if step.through or step.is_looking then
  steps.save(work, step)
  waits.look_at(work, step, tx.now + waits.LOOK_MS)
  return waits.describe(work, step)
end
waits.stop_looking(work, step)
steps.save(work, step)
if step.due and step.due <= tx.now then steps.set_due(work, step, tx.now) end
