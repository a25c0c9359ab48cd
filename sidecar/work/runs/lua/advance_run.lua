-- Do what time and the agenda ask of a run. Serves its timer, and callers that see their change through.
-- Arguments: id
-- Result:    whether there is more on the agenda
local RECHECK_MS = 24 * 3600 * 1000
local agenda, run = use("agenda"), use("run").get(args.id)
tx.clear_timer("run", args.id)
if not run then return false end
run.due = nil

-- Nil if it takes another script to tell, which goes on from the byte `checked_to` of the run's names.
local function has_dead_letters()
  if run.counts.failed == 0 then return false end
  local names, from = redis.call("GET", run:key("names")), run.checked_for == run.expires_at and run.checked_to or 0
  repeat
    local line_end = string.find(names, "\n", from + 1, true)
    local now = redis.call("HGET", run:key("tasks"), string.sub(names, from + 1, line_end - 1))
    local letter = now and string.match(now, '"letter":"(%d+)"')
    if letter and redis.call("ZSCORE", tx.key("dead"), letter) then return true end
    from = line_end
    if from == #names then return false end
  until not tx.has_time()
  run.checked_for, run.checked_to = run.expires_at, from
end

-- A detached descendant is under a cap only through the runs in between.
local function holds_a_cap_over_children()
  if not (run.max_cost or run.cap_above or run.home) then return false end
  local index = use("run_index")
  return index.seeker(index.terms({}, run.id)[1])(2 ^ 53 - 1) > run.created
end

local function look_for_a_stall()
  local found, patient_until = use("stall").find(run)
  if patient_until and not found then
    run.grace_ms = patient_until - run.active_at - run.stale_ms
    return
  end
  if found and not run.grace_ms and use("stall").may_be_explained(found) then
    run.grace_ms = run.probe_ms
    return
  end
  -- Nothing more is looked at, or announced, until something happens.
  run.is_quiet, run.stalled = true, found
  if not found then return end
  redis.call("ZADD", tx.key("runs", "stalled"), run.created, run.id)
  tx.hook("counted", "watchdog_fires", 1, "stalled_run")
  run:audit("run.stalled", { task = found.task, reason = found.reason })
  local data = { task = found.task, reason = found.reason, subscription = found.subscription, agent = found.agent }
  run:announce("sidecar.run.stalled", tx.text(run.active_at), { task = found.task }, data)
end

-- End the delays and the timeouts that are due, as far as there is time.
local function serve_due_tasks()
  repeat
    local first = redis.call("ZRANGE", run:key("due"), 0, 0, "WITHSCORES")
    run.task_due = tonumber(first[2])
    if (run.task_due or math.huge) > tx.now then return end
    local task = use("task")(run, first[1])
    task:set_due(nil)
    if task:is_live() then
      task:recall()
      task:finish("failed", { error = "timeout" })
    else
      task:decide()
    end
  until not tx.has_time()
  run.agenda_due = run.agenda_due or tx.now
end

if run.state ~= "running" then
  if run.agenda_due then return agenda.advance(run, true) end
  local is_kept = run.expires_at > tx.now
    or (run.has_children and use("children").has_any(run))
    or holds_a_cap_over_children()
    or has_dead_letters()
  if is_kept == false then
    run:destroy()
    return false
  end
  if is_kept and run.expires_at <= tx.now then run.expires_at = tx.now + math.min(run.keep_ms, RECHECK_MS) end
  run:save()
  return false
end

if run.ending then return agenda.advance(run, true) end

if (run.deadline_at or math.huge) <= tx.now then
  tx.acting_for(run.agent, agenda.stop, run, "failed", "The run passed its deadline.")
elseif (run.task_due or math.huge) <= tx.now then
  tx.acting_for(run.agent, serve_due_tasks)
elseif not run.is_quiet and run.active_at + run.stale_ms + (run.grace_ms or 0) <= tx.now then
  look_for_a_stall()
end
return agenda.advance(run, true)
