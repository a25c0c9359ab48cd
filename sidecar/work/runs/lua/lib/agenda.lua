-- What a run has yet to do to many tasks. One script does a bounded part of it, so that no graph holds Redis for long.
-- An item is {step, from, to, task, by}: apply the action `step` to each name between these bytes of the task's
-- dependents, or, with no task, of the run's names. Those lists only grow, so an item does not cover what is added
-- after it. `by` is the agent that caused it, since any sidecar may do the work.
-- In format 2, an item may go through the task's needs (`part`) or its own `names`, or cancel the run's `children`.
local RESUME_MS = 2000
local agenda = {}

function agenda.push(run, item)
  item.from, item.by = item.from or 0, tx.actor()
  redis.call("RPUSH", run:key("agenda"), cmsgpack.pack(item))
  run.agenda_due = run.agenda_due or tx.now
end

function agenda.add(run, step, task, from, to)
  to = to or (task and redis.call("HSTRLEN", run:key("dependents"), task) or redis.call("STRLEN", run:key("names")))
  if to > (from or 0) then agenda.push(run, { step = step, task = task, from = from, to = to }) end
end

-- After a retry of some tasks, also revive those that a deadline cut off.
function agenda.resume(run, forget)
  if run.counts.cancelled == 0 then return end
  agenda.push(run, { step = "resume", to = redis.call("STRLEN", run:key("names")), forget = forget })
end

-- Have a running run end in this state, and cancel its descendants whether or not it has ended.
function agenda.stop(run, state, reason)
  if run.state == "running" and not run.ending then
    run.ending, run.ending_by, run.error = state, tx.actor(), reason
    agenda.add(run, "cancel")
  elseif run.regions and run.state == "failed" then
    agenda.add(run, "cancel_remote")
  end
  if run.has_children then agenda.push(run, { children = true, to = 1 }) end
  run:save()
end

local function work_on(run, item)
  if item.children then
    item.from = use("children").cancel_some(run) and item.to or 0
    return
  end
  local names = item.names
    or item.task and redis.call("HGET", run:key(item.part or "dependents"), item.task)
    or redis.call("GET", run:key("names"))
  local action = use("agenda_actions")[item.step](run, item.task, item)
  repeat
    local line_end = string.find(names, "\n", item.from + 1, true)
    action(string.sub(names, item.from + 1, line_end - 1))
    item.from = line_end
  until item.from >= item.to or not tx.has_time()
end

-- While a fork or a retry is being worked out, tasks that could start are held: what comes later on the agenda may
-- revive one of their needs, or cancel them. False if none is left.
local function start_a_held_task(run)
  run.holds_starts = nil
  local name = run.has_held and redis.call("SPOP", run:key("held"))
  if name then use("task")(run, name):decide() end
  run.has_held = name and true or nil
  return name
end

-- Every script that changes a run ends with this. True if there is more to do: by the timer, or by a caller who
-- `will_return` for it.
function agenda.advance(run, will_return)
  run:save()
  while run.agenda_due and tx.has_time() do
    local packed = redis.call("LPOP", run:key("agenda"))
    if packed then
      local item = cmsgpack.unpack(packed)
      tx.acting_for(item.by, work_on, run, item)
      if item.from < item.to then redis.call("LPUSH", run:key("agenda"), cmsgpack.pack(item)) end
    elseif not start_a_held_task(run) then
      run.agenda_due = nil
    end
  end
  local open = run.counts.waiting + run.counts.ready + run.counts.running
  if not run.agenda_due and run.state == "running" and open == 0 then
    tx.acting_for(run.ending and run.ending_by, use("conclude"), run)
  end
  if not run.agenda_due then return false end
  run.agenda_due = will_return and tx.now + RESUME_MS or tx.now
  return true
end

return agenda
