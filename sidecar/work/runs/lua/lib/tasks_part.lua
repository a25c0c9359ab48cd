-- The `tasks` of a task's ack. The `ended` hook then advances the run.
local graph, tasks_part = use("graph"), {}

function tasks_part.check(new, ack)
  local task = use("task_of")(ack.pointer)
  if not task then return tx.refuse("delivery_lost") end
  return graph.check(task.run, new)
end

function tasks_part.apply(new, ack)
  local run = use("run").get(ack.pointer.run)
  graph.add(run, new)
  run:audit("run.extended", { task = ack.pointer.task, tasks = new.count })
end

return tasks_part
