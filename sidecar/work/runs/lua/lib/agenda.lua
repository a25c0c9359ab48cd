-- What a run has yet to do to many tasks. One script does a bounded part of it, so that no graph holds Redis for long.
-- An item is {step, from, to, task, by}: apply `step` to each name between these bytes of the task's dependents, or,
-- with no task, of the run's names. Those lists only grow, so an item does not cover what is added after it.
-- `by` is the agent that caused it, since any sidecar may do the work.
local RESUME_MS = 2000
local agenda = {}

function agenda.add(run, step, task, from, to)
  to = to or (task and redis.call("HSTRLEN", run:key("dependents"), task) or redis.call("STRLEN", run:key("names")))
  if to <= (from or 0) then return end
  local item = { step = step, task = task, from = from or 0, to = to, by = tx.actor() }
  redis.call("RPUSH", run:key("agenda"), cmsgpack.pack(item))
  run.agenda_due = run.agenda_due or tx.now
end

local function work_on(run, item)
  local names = item.task and redis.call("HGET", run:key("dependents"), item.task)
    or redis.call("GET", run:key("names"))
  local step = use("steps")[item.step](run, item.task)
  repeat
    local line_end = string.find(names, "\n", item.from + 1, true)
    step(string.sub(names, item.from + 1, line_end - 1))
    item.from = line_end
  until item.from >= item.to or not tx.has_time()
end

-- A run is done if every task that no other needs is done.
local function verdict(run)
  local spoilt = redis.call("SMEMBERS", run:key("spoilt"))
  for _, name in ipairs(spoilt) do
    if redis.call("HEXISTS", run:key("dependents"), name) == 0 then return "failed" end
  end
  return "done"
end

-- Every script that changes a run ends with this. True if there is more to do: by the timer, or by a caller who
-- `will_return` for it.
function agenda.advance(run, will_return)
  run:save()
  while run.agenda_due and tx.has_time() do
    local packed = redis.call("LPOP", run:key("agenda"))
    if not packed then
      run.agenda_due = nil
    else
      local item = cmsgpack.unpack(packed)
      tx.acting_for(item.by, work_on, run, item)
      if item.from < item.to then redis.call("LPUSH", run:key("agenda"), cmsgpack.pack(item)) end
    end
  end
  if run.agenda_due then
    run.agenda_due = will_return and tx.now + RESUME_MS or tx.now
    return true
  end
  if run.state == "running" and run.counts.waiting + run.counts.ready + run.counts.running == 0 then
    tx.acting_for(run.ending and run.ending_by, run.finish, run, run.ending or verdict(run))
  end
  return false
end

return agenda
