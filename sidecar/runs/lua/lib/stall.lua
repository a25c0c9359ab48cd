-- Why a silent run does not move.
local LOOK_AT_MOST = 100
local HELD_BY =
  { paused = "paused", breaker = "breaker_open", budget = "budget_empty", max_in_flight = "max_in_flight" }

local function reason_for(task)
  local sub = use("subscriptions").get(task.spec.to)
  if not sub then return "no_subscriber" end
  if task.now.state == "running" then return "silent_holder" end
  local _, held_by = use("allowance")(sub)
  if held_by then return HELD_BY[held_by] end
  local _, pointer = task:pointer()
  return pointer and (pointer.ready_at or 0) > tx.now and "delayed" or "not_taken"
end

-- {task, subscription, agent, reason}, or nil if the run waits only for people.
return function(run)
  local found
  for _, name in ipairs(redis.call("SRANDMEMBER", run:key("live"), LOOK_AT_MOST)) do
    local task = use("task")(run, name)
    local reason = reason_for(task)
    -- A task that is only waiting its turn is the least telling.
    local is_telling = reason ~= "not_taken" and reason ~= "max_in_flight"
    if is_telling or not found then
      found = {
        task = name,
        subscription = task.spec.to,
        agent = reason == "silent_holder" and task.now.agent or nil,
        reason = reason,
      }
    end
    if is_telling then break end
  end
  return found
end
