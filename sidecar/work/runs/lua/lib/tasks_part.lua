-- The `tasks` of a task's ack. The `ended` hook then advances the run.
-- A remote run gets them as {for_home (JSON)}, and keeps them for its report.
local graph, tasks_part = use("graph"), {}

function tasks_part.check(new, ack)
  local task = use("task_of")(ack.pointer)
  if not task then return tx.refuse("delivery_lost") end
  if new.for_home then return true end
  local code, detail = graph.objection(task.run, new)
  return not code or tx.refuse(code, detail)
end

function tasks_part.apply(new, ack)
  local run = use("run").get(ack.pointer.run)
  if new.for_home then return redis.call("HSET", run:key("data"), "", new.for_home) end
  graph.add(run, new)
  run:audit("run.extended", { task = ack.pointer.task, tasks = new.count })
end

return tasks_part
