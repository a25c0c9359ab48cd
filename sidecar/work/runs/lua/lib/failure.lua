-- {task, error} of one of a run's failed tasks, if one is found: the `likely` one, unless it has been retried since.
local LOOK_AT_MOST = 100

local function failure_of(run, name)
  local now = cjson.decode(redis.call("HGET", run:key("tasks"), name) or "{}")
  tx.spend(10 + #(now.error or "") / 50)
  return now.state == "failed" and { task = name, error = now.error } or nil
end

return function(run, likely)
  -- `failed_task` is the first to fail. An older sidecar does not note it.
  local found = likely and failure_of(run, likely) or run.failed_task and failure_of(run, run.failed_task)
  if found then return found end
  local names = redis.call("SRANDMEMBER", run:key("spoilt"), LOOK_AT_MOST)
  table.sort(names)
  for _, name in ipairs(names) do
    found = failure_of(run, name)
    if found then return found end
  end
end
