-- A remote task at its home. Its state has `remote`:
--   round            the run's when the task last became ready. A report counts if it has the same.
--   sent             the generation that has been sent
--   forget           what its latest retry said
--   remote_run, since   the id and the creation fence of the run that works it
--   claimed          the dispatch that its `started_at` is of
--   stall            why that is stalled
--   said, dispatch   how many items of that run's output have come, and the latest dispatch that was noted
-- Its run, and each above that, has `regions`: a set of those that were sent a task beneath it.
local remote_tasks = {}

function remote_tasks.timer_of(id, name) return "remote_task", id .. "\n" .. name end

-- The task, if it is still to be worked.
function remote_tasks.find(id, name)
  local run = use("run").get(id)
  local task = run and use("task")(run, name)
  return task and task.spec.is_remote and task:is_live() and task or nil
end

-- `about` is {run, created, task, round}.
function remote_tasks.cancel(region, about)
  local body = { run = about.run, created = about.created, task = about.task, round = about.round }
  use("regions").send(region, "task_cancel", cmsgpack.pack(body))
end

function remote_tasks.about(task)
  return { run = task.run.id, created = task.run.created, task = task.name, round = task.now.remote.round }
end

function remote_tasks.fail(task, problem)
  task:finish("failed", { error = problem })
  use("agenda").advance(task.run)
end

-- Have `requeue_tasks` queue each of a region's unfinished tasks again.
function remote_tasks.requeue_all(region)
  local name = "sidecar." .. region
  if redis.call("COPY", tx.key("addressed", name), tx.key("requeue", name), "REPLACE") == 1 then
    tx.timer("requeue", name, tx.now)
  end
end

return remote_tasks
