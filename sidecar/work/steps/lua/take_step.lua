-- Begin a step unless it exists, and say how it stands.
-- Arguments: id (of the delivery), name, start (see `starting`; nil only to ask);
--            then_do ("suspend", "watch" or nil, if it is open); named (the id that the caller has chosen for a child);
--            has_looked, has_waited and has_begun (it was this request that began it);
--            has_result (the caller answers with a new `result` from its own copy)
-- Result:    see `Taken`
local deliveries, steps = use("deliveries"), use("step")
local sub, pointer, settled = deliveries.find_current(args.id)
if settled and settled.outcome == "suspended" and settled.step == args.name then return { suspended = true } end
if not sub then
  if not settled then deliveries.show_life(args.id) end
  return tx.refuse("delivery_lost")
end

local work = pointer.work and use("work").get(pointer.work)
local step = work and steps.get(work, args.name)
local replayed = step ~= nil and not args.has_begun
if not step and not args.start then
  tx.no_receipt()
  local is_used = work and args.named and redis.call("HGET", work:key("values"), "\4" .. args.named) == args.name
  local serial = work and work.serial + 1 or 1
  return { missing = { claim = deliveries.describe(sub, pointer), serial = serial, is_id_used = is_used or false } }
elseif not step then
  args.start.name = args.name
  work, step = use("starting")(sub, pointer, work, args.start)
  if not work then return end
  tx.hook("extended", sub, pointer) -- a new step shows that a run is not stalled
  if step.kind == "result" and args.has_result then return { is_stored = true } end
elseif step.state ~= "waiting" and replayed and not args.has_waited then
  tx.hook("counted", "steps_replayed", 1)
  if work.run then -- only a task's steps are listed
    step.replays, step.replayed_at = (step.replays or 0) + 1, tx.now
    steps.save(work, step)
  end
end

local taken = { step = step, replayed = replayed }
if step.state ~= "waiting" then
  if args.has_waited then steps.wake_watchers(work, step) end -- a wake reaches one sidecar only
  steps.with_result(work, step)
elseif (step.through or step.is_looking) and not args.has_looked then
  tx.no_receipt()
  taken.look = use("waits").describe(work, step)
elseif args.then_do == "watch" then
  tx.no_receipt()
  taken.member = steps.member(work, step)
  if not step.is_watched then
    step.is_watched = true
    steps.save(work, step)
  end
elseif args.then_do == "suspend" then
  use("suspension").suspend(sub, pointer, work, step)
  taken.suspended = true
end
return taken
