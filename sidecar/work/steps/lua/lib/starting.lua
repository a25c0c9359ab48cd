-- How each kind of step begins. `start` is {kind, timeout_ms, detach} and that kind's own fields; see `Starts`.
-- A kind's `check` writes nothing, and its work may be nil. It gives a value for `begin`, or refuses.
local steps = use("step")
local kinds = {}

kinds.result = { begin = function(work, step, start, pointer) steps.finish(work, step, start.outcome, pointer) end }

kinds.sleep = {
  begin = function(work, step, start, pointer)
    local wakes_at = start.at or tx.now + start.ms
    if wakes_at <= tx.now then return steps.finish(work, step, { state = "done" }, pointer) end
    step.is_cut_short = step.due and step.due < wakes_at or nil
    step.due = math.min(wakes_at, step.due or wakes_at)
    steps.open(work, step, pointer)
  end,
}

kinds.all = {
  check = function(start, work) return use("groups").survey(work, start.kind, start.names) end,
  begin = function(work, step, _, pointer, survey) use("groups").start(work, step, survey, pointer) end,
}
kinds.any = kinds.all

-- The caller makes the first look itself, so the timer is only for its death.
local function wait(work, step, pointer)
  local waits = use("waits")
  waits.join(work, step)
  if step.through or step.is_looking then waits.look_at(work, step, tx.now + waits.LOOK_MS) end
  steps.open(work, step, pointer)
end

kinds.event = {
  check = function(start) return use("waits").has_room_for(start) end,
  begin = function(work, step, start, pointer)
    local run = work.run and use("run").get(work.run)
    step.type, step.subject, step.run = start.type, start.subject, start.run
    step.tenant = use("queue").head(pointer).tenant
    step.after = run and (run.log_top or 0) or pointer.origin or pointer.sequence
    step.not_before = run and not run.log_top and run.created_at or nil -- an older release made the run
    wait(work, step, pointer)
  end,
}

kinds.job = {
  begin = function(work, step, start, pointer)
    local head, given = use("queue").head(pointer), start.registration.given
    given.run, given.task, given.cause = given.run or head.run, head.task, head.event
    local job = use("job").register(start.registration)
    step.provider, step.job, step.job_name, step.is_looking = job.provider, job.id, job.name, job.outcome and 1
    wait(work, step, pointer)
  end,
}

local function parent_of(start, pointer)
  local head = use("queue").head(pointer)
  local parent = { run = pointer.run, task = pointer.task, step = start.name, detach = start.detach }
  parent.traceparent, parent.about = head.traceparent, head.run
  return parent
end

kinds.run = {
  check = function(start, _, pointer)
    return start.run or use("children").check(parent_of(start, pointer), start.child)
  end,
  begin = function(work, step, start, pointer)
    if start.run then
      step.run, step.created, step.is_looking = start.run, start.created, 1
      return wait(work, step, pointer)
    end
    local above = work.run and use("run").get(work.run)
    start.child.record.lineage = work.id .. (above and above.lineage or "")
    local child = use("children").start(parent_of(start, pointer), start.child)
    step.child, step.created, step.detach = child.id, child.created, start.detach or nil
    if start.named then redis.call("HSET", work:key("values"), "\4" .. start.named, step.name) end
    wait(work, step, pointer)
  end,
}
kinds.ask, kinds.approval = kinds.run, kinds.run

-- The work and its new step, or a refusal.
return function(sub, pointer, work, start)
  local kind = kinds[start.kind]
  if work and work.count >= steps.MOST and not work.swept then
    return tx.refuse("too_large", "This work has 10,000 steps, which is the limit. Go on in a child run.")
  end
  local checked = not kind.check or kind.check(start, work, pointer)
  if not checked then return end

  work = work or use("work").of(sub, pointer)
  local step = steps.new(work, start.name, start.kind, pointer.claim.attempt)
  step.due = start.timeout_ms and start.kind ~= "result" and tx.now + start.timeout_ms or nil
  kind.begin(work, step, start, pointer, checked)
  return work, step
end
