-- A run's record as it is read: with why it is stalled now, and with one of its failed tasks.
local LOOK_AT_MOST = 100

local function failure_of(run, name)
  local now = cjson.decode(redis.call("HGET", run:key("tasks"), name) or "{}")
  tx.spend(10 + #(now.error or "") / 50)
  return now.state == "failed" and { task = name, error = now.error } or nil
end

-- `failed_task` is the first to fail. It may have been retried since, and an older sidecar does not note it.
local function find_failure(run)
  local found = run.failed_task and failure_of(run, run.failed_task)
  if found then return found end
  local names = redis.call("SRANDMEMBER", run:key("spoilt"), LOOK_AT_MOST)
  table.sort(names)
  for _, name in ipairs(names) do
    found = failure_of(run, name)
    if found then return found end
  end
end

return function(run)
  use("stall").refresh(run)
  if run.counts.failed == 0 then return run end
  -- A copy, since another script of the batch may store the run.
  local summary = { failure = find_failure(run) }
  for field, value in pairs(run) do
    summary[field] = value
  end
  return summary
end
