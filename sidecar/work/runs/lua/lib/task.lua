-- A task: its `spec`, which never changes, and its `now`. See `TaskSpec` and `TaskState`.
--   addressed:NAME  set  "<run>\n<task>" for each ready or running task that is for that subscription, or with
--                        the name "sidecar.REGION", for that region
--   approvals       sorted  the same for each ready manual task, by when it became ready
local agenda = use("agenda")
local MOST_INPUT_BYTES, MOST_CLOCK_ENTRIES, MOST_REJECTIONS = 16 * 1024 * 1024, 256, 10
local SPOILT = { failed = true, skipped = true, cancelled = true }
local Task = {}
Task.__index = Task

function Task:save()
  local text = cjson.encode(self.now)
  redis.call("HSET", self.run:key("tasks"), self.name, text)
  tx.spend(30 + #text / 50) -- to decode and encode it; a clock may be long
end

function Task:is_live() return self.now.state == "ready" or self.now.state == "running" end

-- Differs after each change of state. It is derived from what every release stores, so an older sidecar moves it too.
function Task:version()
  local now = self.now
  local moments = string.format(" %d %d %d", now.ready_at or 0, now.started_at or 0, now.ended_at or 0)
  return tx.text(self.run.created) .. "." .. string.sub(redis.sha1hex(self.name .. now.state .. moments), 1, 12)
end

-- True, or a refusal. `version` is what the caller saw, if it says.
function Task:is_as_seen(version)
  if not version or version == self:version() then return true end
  local is_same_run = string.match(version, "^%d+") == tx.text(self.run.created)
  local change = is_same_run and "The task has changed since you looked, and is now " .. self.now.state
    or "Another run has taken this id since you looked"
  return tx.refuse("run_conflict", change .. ", so this was not done.")
end

-- Keep who failed the task by hand, and why, for after a retry. No key in it may be `state` or `letter`, which
-- scripts search a task's text for.
function Task:keep_rejection()
  local now = self.now
  local kept = now.rejections or {}
  if #kept > 0 and kept[#kept].at == now.ended_at then return end
  table.insert(kept, { agent = now.agent, error = now.error, at = now.ended_at, resolved_by = now.resolved_by })
  if #kept > MOST_REJECTIONS then
    table.remove(kept, 1)
    now.rejections_omitted = (now.rejections_omitted or 0) + 1
  end
  now.rejections = kept
end

function Task:set_state(state)
  local run, was_live, before = self.run, self:is_live(), self.now.state
  run.counts[before] = run.counts[before] - 1
  run.counts[state] = run.counts[state] + 1
  self.now.state, self.now.waiting_for = state, nil
  if state == "ready" or state == "waiting" then
    self.now.job, self.now.patient_until = nil, nil
  end
  if SPOILT[before] ~= SPOILT[state] then
    redis.call(SPOILT[state] and "SADD" or "SREM", run:key("spoilt"), self.name)
  end
  if self.spec.to and was_live ~= self:is_live() then
    local command = was_live and "SREM" or "SADD"
    redis.call(command, run:key("live"), self.name)
    local address = self.spec.is_remote and "sidecar." .. self.spec.region or self.spec.to
    redis.call(command, tx.key("addressed", address), run.id .. "\n" .. self.name)
  elseif not self.spec.to and state == "ready" then
    redis.call("ZADD", tx.key("approvals"), tx.fence(), run.id .. "\n" .. self.name)
  elseif not self.spec.to and was_live then
    redis.call("ZREM", tx.key("approvals"), run.id .. "\n" .. self.name)
  end
  run:touch()
end

-- A clock is kept as its entries, sorted and joined by commas; false once it has too many.
function Task:merge_clock(clock)
  local now = self.now
  if not clock or now.clock == "" then
    now.clock = now.clock and clock
    return
  end
  if not now.clock then return end
  local entries, seen = {}, {}
  for entry in string.gmatch(now.clock .. "," .. clock, "[^,]+") do
    if not seen[entry] then
      entries[#entries + 1], seen[entry] = entry, true
    end
  end
  table.sort(entries)
  tx.spend(#entries * 3)
  now.clock = #entries <= MOST_CLOCK_ENTRIES and table.concat(entries, ",")
end

-- `resolution` is {holder, by}, if the task was resolved by hand.
function Task:report(state, resolution)
  local now = self.now
  local record, agent = { task = self.name, event = self.spec.id }, state ~= "ready" and now.agent or nil
  if resolution then
    record.resolved, record.holder, record.resolved_by = true, resolution.holder, resolution.by
  elseif state == "cancelled" or not now.job then -- a job's end is its agent's, whichever sidecar hears of it
    record.holder, agent = agent ~= tx.actor() and agent or nil, nil
  end
  self.run:audit("task." .. state, record, agent)
  if state == "ready" and self.spec.to then return end
  local data = { task = self.name, state = state, agent = now.agent, error = now.error }
  -- A run that is submitted again after a loss waits for its approval again, and someone must hear of that.
  local occasion = state == "ready" and self.name .. " " .. tx.text(self.run.created) or self.name
  self.run:announce("sidecar.task." .. state, occasion, { task = self.name, clock = now.clock or nil }, data)
end

-- Send the task's event to its subscription. Admit ignores any earlier one, by its generation.
function Task:queue()
  local run, spec, now = self.run, self.spec, self.now
  now.generation, now.sequence = tx.text(tx.fence()), nil
  if spec.is_remote then return tx.hook("remote_task_queued", self) end
  local sub = use("subscriptions").get(spec.to)
  if not sub then return end -- it is queued when the subscription is created
  local data = redis.call("HGET", run:key("data"), self.name) or ""
  local attributes = {
    id = spec.id,
    source = run.agent,
    run = run.id,
    task = self.name,
    subject = spec.subject,
    tenant = run.tenant,
    priority = spec.priority,
    clock = now.clock or nil,
    traceparent = run.traceparent,
  }
  tx.emit({
    key = now.generation,
    type = spec.type,
    notice = { time = tx.now, agent = run.agent, attributes = attributes, data = data },
    to = { subscription = sub.name, incarnation = sub.incarnation, generation = now.generation },
  })
end

-- The subscription and pointer of the task's event, if it is in a queue.
function Task:pointer()
  local sub = self.now.sequence and use("subscriptions").get(self.spec.to)
  local pointer = sub and use("queue").load(sub.name, self.now.sequence)
  if pointer and pointer.generation == self.now.generation then return sub, pointer end
end

-- Take the task's event out of its queue, and end its delivery.
function Task:recall()
  local sub, pointer = self:pointer()
  self.now.generation = nil
  self:save() -- first, so that the delivery's end finds that the task no longer expects it
  if sub then use("deliveries").cancel(sub, pointer) end
  tx.hook("task_recalled", self.run, self)
end

-- True if it had not ended. A task is dropped if `cancel_rest` cancels it, and a retry then leaves it alone.
function Task:cancel(is_dropped)
  if self:is_live() then
    self:recall()
  elseif self.now.state ~= "waiting" then
    if self.spec.is_remote and self.now.state == "failed" and not is_dropped then tx.hook("remote_task_dropped", self) end
    return false
  end
  self.now.is_dropped = is_dropped
  if is_dropped and not self.now.has_released then self:release_needs() end
  self:finish("cancelled", {})
  return true
end

function Task:note_undo()
  if not self.spec.undo then return end
  redis.call("ZADD", self.run:key("undoable"), self.now.done_fence, self.name)
  self.run.has_undoable = true
end

-- When its delay or its timeout ends; nil for never. See `advance_run`.
function Task:set_due(due)
  local run = self.run
  if due then
    redis.call("ZADD", run:key("due"), due, self.name)
    run.task_due = math.min(run.task_due or due, due)
    run:save()
  elseif self.spec.delay_ms or self.spec.timeout_ms then
    redis.call("ZREM", run:key("due"), self.name)
  end
end

-- `outcome` is {result, artifacts} (JSON) or {error, letter}, and perhaps a `resolution`.
function Task:finish(state, outcome)
  local run, now = self.run, self.now
  self:set_state(state)
  now.ended_at, now.generation, now.error, now.letter = tx.now, nil, outcome.error, outcome.letter
  now.last_failure, now.retry_at = nil, nil
  now.resolved_by = outcome.resolution and outcome.resolution.by
  self:set_due(nil)
  if state == "failed" then run.failed_task = run.counts.failed > 1 and run.failed_task or self.name end
  if state == "failed" and outcome.resolution then self:keep_rejection() end
  if state == "done" then
    self:merge_clock(self.spec.entry)
    now.done_fence, now.result_bytes = tx.text(tx.fence()), #(outcome.result or "") + #(outcome.artifacts or "")
    if outcome.result then redis.call("HSET", run:key("results"), self.name, outcome.result) end
    if outcome.artifacts then redis.call("HSET", run:key("artifacts"), self.name, outcome.artifacts) end
    self:note_undo()
  elseif outcome.result and now.job then
    now.result_bytes = #outcome.result
    redis.call("HSET", run:key("results"), self.name, outcome.result)
  end
  self:save()
  self:report(state, outcome.resolution)
  tx.hook("task_ended", run, self)
  if state ~= "cancelled" or now.is_dropped then
    agenda.add(run, state == "done" and "need_done" or "need_lost", self.name)
  end
end

function Task:can_start() return self.spec.when ~= nil or self.spec.needs - self.now.lost >= self.spec.quorum end

-- Tell its needs that it no longer waits for them: it has `cancel_rest` and its quorum, or it is dropped.
function Task:release_needs()
  local to = redis.call("HSTRLEN", self.run:key("needs"), self.name)
  self.now.has_released = true
  if to > 0 then agenda.push(self.run, { step = "release", task = self.name, part = "needs", to = to }) end
end

-- Whether every task that needs it has released it, and one of them has `cancel_rest`.
function Task:is_unneeded()
  if not self.now.is_rest then return false end
  local dependents = redis.call("HGET", self.run:key("dependents"), self.name)
  tx.spend(#dependents / 30)
  return select(2, string.gsub(dependents, "\n", "")) == self.now.released
end

-- Start or skip a waiting task, if its needs have decided that. It is stored either way.
function Task:decide()
  local run, spec, now = self.run, self.spec, self.now
  if now.state ~= "waiting" or run.ending or (spec.gated and not now.armed) then return self:save() end
  if self:is_unneeded() then return self:cancel(true) end
  if not self:can_start() then return self:finish("skipped", {}) end
  if now.done + (spec.when and now.lost or 0) < spec.quorum then
    now.delayed_until = nil
    return self:save()
  end
  if spec.cancel_rest and not now.has_released then self:release_needs() end
  if run.holds_starts then
    redis.call("SADD", run:key("held"), self.name)
    run.has_held, run.agenda_due = true, run.agenda_due or tx.now
    return self:save()
  end
  now.delayed_until = now.delayed_until or (spec.delay_ms and tx.now + spec.delay_ms)
  if (now.delayed_until or 0) > tx.now then
    self:set_due(now.delayed_until)
    return self:save()
  end
  if now.input_bytes > MOST_INPUT_BYTES then return self:finish("failed", { error = "too_large" }) end

  self:set_state("ready")
  now.ready_at, now.has_started = tx.now, true
  if spec.when then now.inputs_through = tx.text(tx.fence()) end
  self:set_due(spec.timeout_ms and tx.now + spec.timeout_ms)
  if spec.to then self:queue() end
  self:save()
  self:report("ready")
end

-- Give a failed, skipped or cancelled task another chance.
function Task:revive(forget)
  local now = self.now
  local letter = now.letter and use("dead").get(now.letter)
  if letter then use("dead").remove(letter, "dead.retried") end
  -- An older sidecar may have taken the rejection, and kept nothing.
  if now.state == "failed" and not self.spec.to and now.agent then self:keep_rejection() end
  if now.state ~= "cancelled" then agenda.add(self.run, "need_revived", self.name) end
  -- A task with `when` that has started is told the same on every attempt.
  now.earlier_error = self.run.has_when and (now.error or now.state) or nil
  now.resolved_by = nil
  self:set_state("waiting")
  now.error, now.letter, now.ended_at, now.started_at, now.ready_at, now.agent, now.attempt, now.result_bytes = nil
  redis.call("HDEL", self.run:key("results"), self.name)
  self.run:audit("task.retried", { task = self.name, event = self.spec.id })
  tx.hook("task_retried", self.run, self, forget)
  self:decide()
end

-- Retry this failed task, and those that were skipped for it or cut off by a deadline.
function Task:retry(forget)
  self.run:reopen()
  self:revive(forget)
  agenda.resume(self.run, forget)
end

return function(run, name)
  local spec = redis.call("HGET", run:key("specs"), name)
  if not spec then return nil end
  local now = redis.call("HGET", run:key("tasks"), name)
  now = now and cjson.decode(now) or { state = "waiting", done = 0, lost = 0, input_bytes = 0, clock = "" }
  return setmetatable({ run = run, name = name, spec = cjson.decode(spec), now = now }, Task)
end
