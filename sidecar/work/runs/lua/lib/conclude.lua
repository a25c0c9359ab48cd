-- End a run whose tasks have all ended. If its undo takes more scripts to plan, it stays on the agenda.

-- A task that fails the run: one that no other needs and that is not done, or a `finally` with such a need.
local function find_culprit(run)
  local blamed = run.has_when and redis.call("SRANDMEMBER", run:key("blamed"), 1)[1]
  if blamed then return blamed end
  for _, name in ipairs(redis.call("SMEMBERS", run:key("spoilt"))) do
    if redis.call("HEXISTS", run:key("dependents"), name) == 0 then return name end
  end
end

local function explain(run, culprit)
  local now = use("task")(run, culprit).now
  local failure = use("failure")(run, now.state == "failed" and culprit or now.cause)
  if failure then
    run.error = "The task " .. cjson.encode(failure.task) .. " failed: " .. (failure.error or "")
  else
    run.error = "The task " .. cjson.encode(culprit) .. " needs one that was cancelled."
  end
  run.error_task = failure and failure.task or culprit
end

return function(run)
  local state = run.ending
  if not state then
    local culprit = find_culprit(run)
    if culprit then explain(run, culprit) end
    state = culprit and "failed" or "done"
  end
  if state == "done" or not run.has_undoable then return run:finish(state) end
  if tx.is_erased({ run = run.id, tenant = run.tenant, created = run.created }) then return run:finish(state) end

  if not use("undo").plan(run) then
    run.ending, run.agenda_due = state, tx.now
    return
  end
  local undo = use("undo").create(run)
  run:finish(state)
  use("agenda").advance(undo)
end
