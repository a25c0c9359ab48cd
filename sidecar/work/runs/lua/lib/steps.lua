-- What an agenda item can do. Each gives, for a run and the task that the item is about, a function of a task's name.
local load_task = use("task")
local steps = {}

local function for_each(run, change)
  return function(name) change(load_task(run, name)) end
end

function steps.need_done(run, need_name)
  local need = load_task(run, need_name).now
  return for_each(run, function(task)
    local now = task.now
    now.done = now.done + 1
    -- What a task is given is fixed when it starts: needs beyond its quorum add nothing.
    if not now.has_started then
      task:merge_clock(need.clock)
      now.handed_by = need.agent
      now.input_bytes = now.input_bytes + need.result_bytes
      if tonumber(need.done_fence) > tonumber(now.inputs_through or 0) then now.inputs_through = need.done_fence end
    end
    task:decide()
  end)
end

function steps.need_lost(run)
  return for_each(run, function(task)
    task.now.lost = task.now.lost + 1
    task:decide()
  end)
end

function steps.need_revived(run)
  return for_each(run, function(task)
    task.now.lost = task.now.lost - 1
    if task.now.state == "skipped" and task:can_start() and not run.ending then
      task:revive()
    else
      task:save()
    end
  end)
end

-- For new tasks that have no needs, or have been told of those that had ended before they were added.
function steps.arm(run)
  return for_each(run, function(task)
    task.now.armed = true
    task:decide()
  end)
end

function steps.cancel(run)
  return for_each(run, function(task)
    if task:is_live() then
      task:recall()
    elseif task.now.state ~= "waiting" then
      return
    end
    task:finish("cancelled", {})
  end)
end

-- What a deadline cut off: cancelled tasks, and skipped ones whose needs had just been retried.
local function was_cut_off(task)
  return task.now.state == "cancelled" or (task.now.state == "skipped" and task:can_start())
end

function steps.resume(run)
  return for_each(run, function(task)
    if was_cut_off(task) then task:revive() end
  end)
end

-- Tasks that were skipped for a failed one follow by themselves.
function steps.retry(run)
  return for_each(run, function(task)
    if task.now.state == "failed" or was_cut_off(task) then task:revive() end
  end)
end

return steps
