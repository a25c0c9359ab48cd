-- What an agenda item can do. Each gives, for a run, the task that the item is about and the item, a function of a
-- task's name. Items store these names, so they never change.
local load_task = use("task")
local actions = {}

local function for_each(run, change)
  return function(name) change(load_task(run, name)) end
end

function actions.need_done(run, need_name)
  local need = load_task(run, need_name).now
  return for_each(run, function(task)
    local now = task.now
    now.done = now.done + 1
    -- What a task is given is fixed when it starts: needs beyond its quorum add nothing.
    -- One with `when` waits for all of them again if it is retried.
    if not now.has_started or (task.spec.when and not task:is_live() and now.state ~= "done") then
      task:merge_clock(need.clock)
      now.handed_by = need.agent
      now.input_bytes = now.input_bytes + need.result_bytes
      if tonumber(need.done_fence) > tonumber(now.inputs_through or 0) then now.inputs_through = need.done_fence end
    end
    task:decide()
  end)
end

-- A task's `cause` is the failed one that it is skipped for, or that fails the run through it.
function actions.need_lost(run, need_name)
  local need = load_task(run, need_name).now
  return for_each(run, function(task)
    local is_finally = task.spec.when == "finally"
    if is_finally then redis.call("SADD", run:key("blamed"), task.name) end
    if is_finally or task.now.state == "waiting" then
      task.now.cause = need.state == "skipped" and need.cause or need_name
    end
    task.now.lost = task.now.lost + 1
    task:decide()
  end)
end

function actions.need_revived(run)
  return for_each(run, function(task)
    task.now.lost = task.now.lost - 1
    if task.spec.when == "finally" and task.now.lost == 0 then redis.call("SREM", run:key("blamed"), task.name) end
    if task.now.state == "skipped" and task:can_start() and not run.ending then
      task:revive()
    else
      task:save()
    end
  end)
end

-- For new tasks that have no needs, or have been told of those that had ended before they were added.
function actions.arm(run)
  return for_each(run, function(task)
    task.now.armed = true
    task:decide()
  end)
end

function actions.cancel(run)
  return for_each(run, function(task) task:cancel() end)
end

-- For a run that has failed. It may have been retried since, so this ends none of its tasks.
function actions.cancel_remote(run)
  return for_each(run, function(task)
    if task.now.state == "failed" then task:cancel() end
  end)
end

-- For the needs of a task; see `Task:release_needs`.
function actions.release(run, by_name)
  local cancels_rest = load_task(run, by_name).spec.cancel_rest
  return for_each(run, function(task)
    task.now.released, task.now.is_rest = (task.now.released or 0) + 1, task.now.is_rest or cancels_rest
    if not (task:is_unneeded() and task:cancel(true)) then task:save() end
  end)
end

-- For the tasks of a new fork. Those that it keeps have come with their state, and nothing has counted them yet.
function actions.inherit(run)
  return for_each(run, function(task)
    local now = task.now
    if now.state ~= "done" then return end
    run.counts.waiting, run.counts.done = run.counts.waiting - 1, run.counts.done + 1
    now.done, now.lost = 0, 0
    task:save()
    task:note_undo()
    run:keep_artifacts(now.result_bytes > 0 and redis.call("HGET", run:key("artifacts"), task.name))
    if now.has_released then task:release_needs() end
    use("agenda").add(run, "need_done", task.name)
  end)
end

-- For the tasks of a new undo run, which may outlast the run that their artifacts came from.
function actions.keep_undone(run)
  return function(name) run:keep_artifacts(redis.call("HGET", run:key("undone"), name .. "\n")) end
end

-- What a deadline cut off: cancelled tasks, and skipped ones whose needs had just been retried.
local function was_cut_off(task)
  local now = task.now
  return (now.state == "cancelled" and not now.is_dropped) or (now.state == "skipped" and task:can_start())
end

function actions.resume(run, _, item)
  return for_each(run, function(task)
    if was_cut_off(task) then task:revive(item.forget) end
  end)
end

-- Tasks that were skipped for a failed one follow by themselves.
function actions.retry(run, _, item)
  return for_each(run, function(task)
    if task.now.state == "failed" or was_cut_off(task) then task:revive(item.forget) end
  end)
end

return actions
