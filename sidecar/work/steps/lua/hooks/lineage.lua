-- A task descends from the work whose step began its run, and from whatever that descends from.
local pointer, visit = ...
local run = use("run").get(pointer.run)
for _ = 1, 64 do
  local work = run and run.parent_work and use("work").get(run.parent_work)
  if work then visit(work.subscription, work.sequence) end
  run = run and run.parent and run.parent.run and use("run").get(run.parent.run)
  if not run then return end
end
