-- The steps of a piece of work; see `Step` for their fields.
--   work:ID         hash  name -> the step; "\1" and its `serial` -> name;
--                         "\2", "\3" or "\4" and a name -> its `type`, `subject` or `run`; see `compact`
--   work_values:ID  hash  name -> a small result (JSON); "\1" and a name -> that group's members; see also `waits`
--   steps_due       sorted  "<work><name>" of each open step with a time, by that time
-- The work's record counts its steps, those that are `open`, those with `blobs`, and all `ends` so far.
-- To forget or cancel many steps, `clearing` puts a mark in that record. `step.get` applies the marks to what it loads.
local codec = use("compact")(
  "kind state serial attempt began_at due ended_at rank size after through is_watched is_cut_short replays replayed_at"
    .. " tenant of_run of_tenant of_region",
  "name type subject run"
)
local DUE, LEAD_MS = tx.key("steps_due"), 1800
local steps = { MOST = 10000, DUE = DUE }

local APART = { "type", "subject", "run" }

local function apart(name) return "\2" .. name, "\3" .. name, "\4" .. name end

function steps.member(work, step) return work.id .. step.name end

function steps.save(work, step, ...) work:save(step.name, codec.pack(step), ...) end

-- Only a timer that is set shortly before its time rings on the dot, so a far one rings early and is set anew.
function steps.set_timer(due) tx.timer("steps", "", due - tx.now > LEAD_MS + 200 and due - LEAD_MS or due) end

function steps.set_due(work, step, due)
  redis.call("ZADD", DUE, due, steps.member(work, step))
  steps.set_timer(due)
end

function steps.audit(action, work, step, pointer)
  pointer = pointer or select(2, work:pointer())
  local own = { subscription = work.subscription, step = step.name, kind = step.kind, child = step.child }
  if not pointer then
    own.run, own.task = work.run, work.task
    return tx.audit(action, own)
  end
  use("queue").audit_event(action, nil, string.sub(cjson.encode(own), 2, -2) .. ",", pointer)
end

-- A new step, which the caller goes on to `open` or `finish`.
function steps.new(work, name, kind, attempt)
  work.serial, work.count = work.serial + 1, work.count + 1
  return { name = name, kind = kind, serial = work.serial, attempt = attempt, began_at = tx.now }
end

function steps.open(work, step, pointer)
  step.state, work.open = "waiting", work.open + 1
  if step.due then steps.set_due(work, step, step.due) end
  local fields = { "\1" .. step.serial, step.name }
  for index, field in ipairs({ apart(step.name) }) do
    if step[APART[index]] then
      fields[#fields + 1], fields[#fields + 2] = field, step[APART[index]]
    end
  end
  steps.save(work, step, unpack(fields))
  steps.audit("step.started", work, step, pointer)
end

-- Take an open step out of all that could end it.
local function close(work, step, ending)
  work.open = work.open - 1
  if step.due then redis.call("ZREM", DUE, steps.member(work, step)) end
  if step.kind == "all" or step.kind == "any" then
    use("groups").leave(work, step)
  elseif step.kind ~= "sleep" then
    use("waits").leave(work, step)
  end
  if step.child and (ending == "timed_out" or (ending == "cancelled" and not step.detach)) then
    use("clearing").cancel_child(step)
  end
end

-- `outcome` is {state, error, result (JSON) or blob, size}.
function steps.finish(work, step, outcome, pointer)
  local was_open = step.state == "waiting"
  if was_open then close(work, step, outcome.state) end
  work.ends = work.ends + 1
  step.state, step.error, step.ended_at, step.rank = outcome.state, outcome.error, tx.now, work.ends
  step.blob, step.size = outcome.blob, outcome.size
  if outcome.result then redis.call("HSET", work:key("values"), step.name, outcome.result) end
  if outcome.blob then
    use("blobs").keep(outcome.blob)
    work.blobs = work.blobs + 1
  end
  steps.save(work, step, "\1" .. step.serial, step.name)
  steps.audit("step." .. step.state, work, step, pointer)
  tx.hook("counted", "steps_ended", 1, step.kind, step.state)
  tx.hook("step_ended", work, step)
  if step.is_watched then steps.wake_watchers(work, step) end
  if was_open and step.state ~= "cancelled" then
    use("suspension").wake(work, step)
    if work.groups then use("groups").member_ended(work, step) end
  end
end

function steps.wake_watchers(work, step) tx.wake("step:" .. steps.member(work, step), 1000) end

-- Whose data the step's result is a copy of, if anyone's; see `Owner`.
function steps.source(step)
  if step.sequence then
    return { run = step.of_run, tenant = step.of_tenant, region = step.of_region, sequence = step.sequence }
  end
  return step.created and { run = step.child or step.run }
end

function steps.drop_result(work, step)
  if step.blob then
    use("blobs").drop(step.blob)
    work.blobs = work.blobs - 1
  end
  if step.size then redis.call("HDEL", work:key("values"), step.name) end
end

-- Remove a step, as if it had never begun.
function steps.forget(work, step)
  if step.state == "waiting" then close(work, step, "cancelled") end
  steps.drop_result(work, step)
  if step.sequence then use("waits").give_back(work, step) end
  work.count = work.count - 1
  redis.call("HDEL", work:key(), step.name, "\1" .. step.serial, apart(step.name))
  work:save()
  if not work.is_removed then steps.audit("step.forgotten", work, step) end
end

function steps.is_forgotten(work, state, serial)
  return serial <= (work.forgotten or 0) or (state ~= "done" and serial <= (work.retried or 0))
end

-- The state, serial and rank of a stored step, for a loop that has no time to load each of 10,000.
function steps.glance(packed)
  local fields, numbers = cmsgpack.unpack(packed), codec.numbers
  return fields[numbers.state], fields[numbers.serial], fields[numbers.rank]
end

function steps.get(work, name)
  local found = redis.call("HMGET", work:key(), name, apart(name))
  if not found[1] then return nil end
  local step = codec.unpack(found[1])
  step.name, step.type, step.subject, step.run = name, found[2] or nil, found[3] or nil, found[4] or nil
  if steps.is_forgotten(work, step.state, step.serial) then return steps.forget(work, step) end
  if step.state == "waiting" and step.serial <= (work.closed or 0) then
    steps.finish(work, step, { state = "cancelled" })
  end
  return step
end

function steps.at(work, serial)
  local name = redis.call("HGET", work:key(), "\1" .. serial)
  return name and steps.get(work, name) or nil
end

-- The work and the step that a `member` names, if that is still open.
function steps.find_open(member)
  local work = use("work").get(string.sub(member, 1, 20))
  local step = work and steps.get(work, string.sub(member, 21))
  if step and step.state == "waiting" then return work, step end
end

-- For a reply: the step with its small result.
function steps.with_result(work, step)
  if step.size and not step.blob then step.result = redis.call("HGET", work:key("values"), step.name) end
  return step
end

-- What an open step waits for; see `WaitingFor`.
function steps.waiting_for(step)
  return {
    step = step.name,
    kind = step.kind,
    since = step.began_at,
    due = step.due,
    type = step.type,
    subject = step.subject,
    run = step.child or step.run,
    provider = step.provider,
    job = step.job,
  }
end

return steps
