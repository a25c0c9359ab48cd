-- The run that works another region's task. Also applies the message "task"; see `Arrivals`. Its record has `home`:
--   region, run, created, task, event, round   the task, and which of its retries this is
--   line         the creation fences of the runs there whose caps it is under
--   status       the hash of what home was last told
--   is_reported  home has been sent the outcome
--   is_recalled  home has cancelled it
--   cursor, said   the position in its output up to which that is sent, and how many items that has made
-- The field "" of run_results:ID has the delivery's fields from home, and that of run_data:ID the tasks of its ack.
local STANDBY_MS, PUT_OFF_MS = 3000, 15 * 1000
local runs, agenda = use("run"), use("agenda")
local remote_runs = {}

-- `run` may be nil.
function remote_runs.tell_home(home, run, report, owner)
  report.run, report.created, report.task, report.event = home.run, home.created, home.task, home.event
  report.round, report.remote_run, report.since = home.round, run and run.id, run and run.created
  use("regions").send(home.region, "task_report", cmsgpack.pack(report), owner)
end

function remote_runs.report(run, report)
  remote_runs.tell_home(run.home, run, report, { run = run.id, tenant = run.tenant })
end

function remote_runs.stand_by(id) tx.timer("remote_run", id, tx.now + STANDBY_MS) end

-- Its output and its outcome stay where they are. The timer names the region, so that the run can stay archived.
function remote_runs.put_off(id, region)
  tx.clear_timer("remote_run", id)
  tx.timer("report_put_off", id .. "\n" .. region, tx.now + PUT_OFF_MS)
end

-- Have this sidecar send its output and its outcome. The timer is for its death.
function remote_runs.call_reporter(id)
  tx.tell_self("remote_run_due", id)
  remote_runs.stand_by(id)
end

function remote_runs.send_status(run)
  local task = use("task")(run, run.home.task)
  if not task:is_live() then return end
  local now, _, pointer = task.now, task:pointer()
  local status = { state = now.state, attempt = now.attempt, agent = now.agent, waiting_for = now.waiting_for }
  status.job, status.retry_at, status.last_failure = now.job, now.retry_at, now.last_failure
  status.dispatch = now.state == "running" and pointer and pointer.claim and pointer.claim.fence or nil
  status.stall = not use("subscriptions").get(task.spec.to) and "no_subscriber" or run.stalled and run.stalled.reason
  local hash = redis.sha1hex(cmsgpack.pack(status))
  if hash == run.home.status then return end
  run.home.status, status.has_output = hash, run.output ~= nil
  remote_runs.report(run, { status = status })
end

local function give_inputs(run, arrival)
  local task = use("task")(run, run.home.task)
  redis.call("HSET", run:key("results"), "", arrival.given)
  if arrival.artifacts then run:give_artifacts(arrival.artifacts) end
  task.spec.id, task.now.clock, task.now.input_bytes = run.home.event, arrival.clock, #arrival.given
  redis.call("HSET", run:key("specs"), task.name, cjson.encode(task.spec))
  task:save()
  return task
end

local function create(arrival)
  local record = arrival.prepared.record
  record.home, record.home_region, record.agent = arrival.home, arrival.home.region, arrival.agent
  local run = use("submission").create(arrival.prepared)
  give_inputs(run, arrival)
  return run
end

-- The same round again is no retry: one of the regions has lost writes, and home is only told how it stands.
local function renew(run, arrival)
  local before, home = run.home, arrival.home
  run.home, home.cursor, home.said = home, before.cursor, before.said
  if run.state == "running" or not (home.round > before.round or before.is_recalled) then return end
  run:reopen()
  redis.call("HDEL", run:key("data"), "")
  redis.call("HDEL", run:key("artifacts"), home.task)
  give_inputs(run, arrival):revive(arrival.forget)
end

function remote_runs.on_refusal(arrival, problem)
  remote_runs.tell_home(arrival.home, nil, { outcome = { error = problem } })
end

function remote_runs.apply(arrival, from)
  -- Home may have its outcome by now. If not, it sends the task again, as it does after any loss.
  if from.is_repeat then return end
  local run = runs.get(arrival.id)
  if not run and runs.stub(arrival.id) then return runs.not_found(arrival.id) end
  local problem = arrival.problem
    or run and not run.home and "Another run has the id of its remote run."
    or tx.is_erased({ run = arrival.id }) and "Its remote run is being erased."
  if problem then return remote_runs.on_refusal(arrival, problem) end
  if run and (run.ending or run.agenda_due) then
    return tx.refuse("backend_unavailable", "A remote task waits for its earlier round to end.")
  end
  if not run and not use("submission").check(arrival.prepared) then return end

  for _, notice in ipairs(arrival.caps) do
    tx.hook("home_cap_told", notice, from)
  end
  if run then renew(run, arrival) end
  agenda.advance(run or create(arrival))
end

return remote_runs
