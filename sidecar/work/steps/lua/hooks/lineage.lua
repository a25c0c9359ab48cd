-- A task descends from the work whose step began its run, and from whatever that descends from. Its run has their ids
-- as `lineage`, nearest first, since a run in between may have ended and left Redis.
local pointer, visit = ...
local run = use("run").get(pointer.run)
for id in string.gmatch(run and run.lineage or "", string.rep(".", 20)) do
  local work = use("work").get(id)
  if work then visit(work.subscription, work.sequence) end
end
