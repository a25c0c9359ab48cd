-- The task that a pointer stands for, if its run still expects that pointer.
return function(pointer)
  local run = pointer.generation and use("run").get(pointer.run)
  local task = run and use("task")(run, pointer.task)
  if task and task.now.generation == pointer.generation then return task end
end
