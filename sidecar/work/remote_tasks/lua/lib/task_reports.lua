-- Applies the message "task_report" at a remote task's home; see `Report`. Python has added `graph`, if the outcome has
-- tasks.
local remote_tasks = use("remote_tasks")

local function note(task, item)
  local remote = task.now.remote
  if item.kind == "task" then -- its status and its output may both tell of a start
    if item.dispatch <= (tonumber(remote.dispatch) or 0) then return end
    remote.dispatch = tx.text(item.dispatch)
  end
  item.task = task.name
  tx.hook("remote_task_spoke", task.run, item)
end

-- Items come again if either region is rolled back. If it was this one, the stream knows them by their keys.
local function take_output(task, report)
  local remote = task.now.remote
  for i, item in ipairs(report.output) do
    item.key = table.concat({ report.remote_run, remote.since, report.said + i }, " ")
    if report.said + i > remote.said then note(task, item) end
  end
  remote.said = math.max(remote.said, report.said + #report.output)
end

local function take_status(task, status, region)
  local run, now = task.run, task.now
  local function named(agent) return agent and agent .. "@" .. region end
  if status.stall and status.stall ~= "no_subscriber" and status.stall ~= now.remote.stall then
    run.is_quiet = nil -- it has been silent for long enough, so its timer looks at once
    run:save()
  else
    task:set_state(status.state)
  end
  if status.state == "running" and status.dispatch and status.dispatch ~= tonumber(now.remote.claimed) then
    now.started_at, now.remote.claimed = tx.now, tx.text(status.dispatch)
  end
  now.attempt, now.agent, now.remote.stall = status.attempt, named(status.agent), status.stall
  now.waiting_for, now.job, now.retry_at = status.waiting_for, status.job, status.retry_at
  now.last_failure = status.last_failure
  if now.last_failure then
    now.last_failure.agent, now.last_failure.at = named(now.last_failure.agent), tx.now
  end
  if status.dispatch and not status.has_output then
    note(task, { kind = "task", state = "running", attempt = status.attempt, dispatch = status.dispatch })
  end
end

local function take_outcome(task, outcome, graph, region)
  local run, now = task.run, task.now
  now.attempt, now.agent = outcome.attempt, outcome.agent and outcome.agent .. "@" .. region
  if outcome.error then return remote_tasks.fail(task, outcome.error) end
  if graph then
    local code, detail = use("graph").objection(run, graph)
    if code then return remote_tasks.fail(task, "The tasks of its ack were refused. " .. (detail or "")) end
    use("graph").add(run, graph)
    run:audit("run.extended", { task = task.name, tasks = graph.count })
  end
  run:keep_artifacts(outcome.artifacts)
  task:finish("done", outcome)
  use("agenda").advance(run)
end

local function apply(report, from)
  local run = use("run").get(report.run)
  local task = run and run.created == report.created and use("task")(run, report.task)
  if task and not (task.spec.is_remote and task.spec.region == from.region and task.spec.id == report.event) then
    return tx.refuse("forbidden", "The region " .. cjson.encode(from.region) .. " does not work this task.")
  end
  if not (task and task:is_live()) then
    -- Either region may have lost the cancel, or the whole run. A task that is waiting is yet to be sent again.
    if report.status and not (task and task.now.state == "waiting") then remote_tasks.cancel(from.region, report) end
    return
  end
  local remote = task.now.remote
  if remote.round ~= report.round then return end
  if report.since and tx.text(report.since) ~= remote.since then
    if remote.dispatch then note(task, { kind = "reset", dispatch = tonumber(remote.dispatch) }) end
    remote.remote_run, remote.since, remote.said = report.remote_run, tx.text(report.since), 0
  end
  if report.output then take_output(task, report) end
  if report.status then take_status(task, report.status, from.region) end
  if report.is_recalled then task:queue() end -- this region has lost its own cancel
  task:save()
  if report.outcome then take_outcome(task, report.outcome, report.graph, from.region) end
end

return { apply = apply }
