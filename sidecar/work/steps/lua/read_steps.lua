-- A work's steps, in the order in which they began.
-- Arguments: work, or else created and task; cursor (a serial), limit, room (how many bytes of results to include)
-- Result:    see `StepPage`
local works, steps = use("work"), use("step")
local work = works.get(args.work or works.id_of_task(args.created, args.task))
if not work then return { items = {}, room = args.room } end

local found, room, serial = {}, args.room, math.max(args.cursor or 0, work.gone or 0)
while serial < work.serial and #found < args.limit do
  serial = serial + 1
  local step = steps.at(work, serial)
  if step then
    step.is_omitted = (step.size or 0) > room
    if not step.is_omitted then room = room - (steps.with_result(work, step).size or 0) end
    table.insert(found, step)
  end
  if not tx.has_time() then break end
end
return { items = found, room = room, work = work.id, cursor = serial < work.serial and serial or nil }
