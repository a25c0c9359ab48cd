-- Why a silent run does not move.
local LOOK_AT_MOST = 100
local HELD_BY =
  { paused = "paused", breaker = "breaker_open", budget = "budget_empty", max_in_flight = "max_in_flight" }

-- The region that works a remote task says when that is stalled.
local function reason_for(task)
  if task.spec.is_remote then
    local remote = task.now.remote or {}
    return remote.stall or not remote.remote_run and "not_arrived" or nil
  end
  local sub = use("subscriptions").get(task.spec.to)
  if not sub then return "no_subscriber" end
  if task.now.state == "running" then return task.now.job and "job_late" or "silent_holder" end
  local _, held_by = use("allowance")(sub)
  if held_by then return HELD_BY[held_by] end
  local _, pointer = task:pointer()
  return pointer and (pointer.ready_at or 0) > tx.now and "delayed" or "not_taken"
end

local function describe(task)
  local reason = reason_for(task)
  if not reason then return nil end
  local agent = reason == "silent_holder" and task.now.agent or nil
  local region = task.spec.is_remote and task.spec.region or nil
  return { task = task.name, subscription = task.spec.to, region = region, agent = agent, reason = reason }
end

-- The task's event may be on its way to the queue, so this asks for its run.
local function waits_for_cap(task)
  if task.spec.is_remote then return false end
  local work = { run = task.run.id, tenant = task.run.tenant }
  return task.now.state == "ready" and use("queue").cap_over(work) ~= nil
end

local stall = {}

-- {task, subscription, agent, reason}, or nil if the run waits only for people, steps, caps, and jobs within their SLA.
-- Then also when the first of those SLAs ends.
function stall.find(run)
  local found, patient_until
  for _, name in ipairs(redis.call("SRANDMEMBER", run:key("live"), LOOK_AT_MOST)) do
    local task = use("task")(run, name)
    if (task.now.patient_until or 0) > tx.now then
      patient_until = math.min(patient_until or math.huge, task.now.patient_until)
    elseif not (task.now.waiting_for or waits_for_cap(task)) then
      found = describe(task) or found
      -- A task that is only waiting its turn is the least telling.
      if found and found.reason ~= "not_taken" and found.reason ~= "max_in_flight" then break end
    end
  end
  return found, patient_until
end

-- The watchdog is about to ask the silent agent, whose answer may show that all is well.
function stall.may_be_explained(found)
  return found.reason == "silent_holder" and not found.region and use("subscriptions").get(found.subscription).rules.status_url ~= nil
end

-- The reason may have changed without anything happening in the run.
function stall.refresh(run)
  if run.stalled then run.stalled = describe(use("task")(run, run.stalled.task)) or run.stalled end
  return run
end

return stall
