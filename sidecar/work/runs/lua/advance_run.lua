-- Do what time and the agenda ask of a run. Serves its timer, and callers that see their change through.
-- Arguments: id
-- Result:    whether there is more on the agenda
local RECHECK_MS = 24 * 3600 * 1000
local agenda, run = use("agenda"), use("run").get(args.id)
tx.clear_timer("run", args.id)
if not run then return false end
run.due = nil

local function has_dead_letters()
  for _, name in ipairs(redis.call("SMEMBERS", run:key("spoilt"))) do
    local letter = string.match(redis.call("HGET", run:key("tasks"), name), '"letter":"(%d+)"')
    if letter and redis.call("ZSCORE", tx.key("dead"), letter) then return true end
  end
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

if run.state ~= "running" then
  if run.expires_at <= tx.now and has_dead_letters() then
    run.expires_at = tx.now + math.min(run.keep_ms, RECHECK_MS)
  end
  if run.expires_at <= tx.now then
    run:destroy()
  else
    run:save()
  end
  return false
end

if run.ending then return agenda.advance(run, true) end

if (run.deadline_at or math.huge) <= tx.now then
  run.ending, run.ending_by, run.error = "failed", run.agent, "The run passed its deadline."
  tx.acting_for(run.agent, agenda.add, run, "cancel")
elseif not run.is_quiet and run.active_at + run.stale_ms + (run.grace_ms or 0) <= tx.now then
  look_for_a_stall()
end
return agenda.advance(run, true)
