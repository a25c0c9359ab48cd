-- A schedule: a record of the kind "schedule", which is JSON {settings, timing, agent, paused}, and its state.
--   schedules         hash  name -> {version, cursor, last, last_run, pending, queued}
--   schedules_queued  hash  run -> the schedule whose `queued` waits for its end
-- Every slot up to `cursor` has been decided on. `pending` has the runs that are decided on and yet to be submitted.
local records = use("records")
local STATES, QUEUED = tx.key("schedules"), tx.key("schedules_queued")
local Schedule, schedules = {}, {}
Schedule.__index = Schedule

function Schedule:save() redis.call("HSET", STATES, self.name, cmsgpack.pack(self.state)) end

function Schedule:wake() tx.timer("schedule", self.name, tx.now) end

-- Store a change of the record. A sidecar that is about to fire by the old one has to look again.
function Schedule:redefine(action)
  records.put("schedule", self.name, cjson.encode(self.record))
  self.state.version = tx.text(tx.fence())
  self:save()
  self:wake()
  tx.audit(action, { schedule = self.name })
end

function Schedule:view()
  local state, record = self.state, self.record
  return {
    name = self.name,
    settings = record.settings,
    agent = record.agent,
    paused = record.paused,
    version = state.version,
    cursor = state.cursor,
    now = tx.now,
    pending = state.pending,
    last = state.last,
    queued = state.queued,
    last_run = state.last_run,
  }
end

function Schedule:report(firing, outcome, problem)
  local last = { slot = firing.slot, id = firing.id, at = tx.now, outcome = outcome, error = problem }
  self.state.last = last
  local record = { schedule = self.name, [firing.overlap and "run" or "event"] = firing.id }
  tx.audit("schedule." .. outcome, record, not firing.is_manual and self.record.agent or nil)
  tx.hook("counted", "schedule_slots", 1, outcome)
  return last
end

function Schedule:is_busy()
  local run = self.state.last_run and use("run").get(self.state.last_run)
  return self.state.pending[1] ~= nil or (run and run.state == "running")
end

function Schedule:drop_queued()
  if self.state.queued then redis.call("HDEL", QUEUED, self.state.queued.behind) end
  self.state.queued = nil
end

function Schedule:begin_run(firing)
  table.insert(self.state.pending, firing)
  self.state.last_run = firing.id
  return { slot = firing.slot, id = firing.id, at = tx.now, outcome = "fired" }
end

-- `firing` is {slot, id, is_manual}, with an `entry` for the outbox, the `error` that refused it, or a run's `overlap`.
function Schedule:fire(firing)
  local state = self.state
  if firing.error then return self:report(firing, "failed", firing.error) end
  if firing.entry then
    tx.emit(firing.entry)
    return self:report(firing, "fired")
  end
  local is_busy = self:is_busy() or state.queued
  if firing.overlap == "cancel" and is_busy then firing.cancels = state.last_run end
  if not is_busy or firing.overlap == "allow" or firing.overlap == "cancel" then return self:begin_run(firing) end
  if firing.overlap == "skip" or state.queued then return self:report(firing, "skipped") end
  state.queued, firing.behind = firing, state.last_run
  redis.call("HSET", QUEUED, state.last_run, self.name)
  return self:report(firing, "queued")
end

function Schedule:destroy()
  self:drop_queued()
  records.remove("schedule", self.name)
  redis.call("HDEL", STATES, self.name)
  tx.clear_timer("schedule", self.name)
end

-- One that a recovery has put back has no state, and goes on from now.
function schedules.new(name, record)
  local packed = redis.call("HGET", STATES, name)
  local state = packed and cmsgpack.unpack(packed) or { version = "", cursor = tx.now, pending = {} }
  return setmetatable({ name = name, record = record, state = state }, Schedule)
end

function schedules.get(name)
  local text = records.get("schedule", name)
  if not text then return nil end
  tx.spend(20 + #text / 30)
  return schedules.new(name, cjson.decode(text))
end

function schedules.waiting_for(run) return redis.call("HGET", QUEUED, run) end

function schedules.not_found(name)
  return tx.refuse("not_found", "There is no schedule " .. cjson.encode(name) .. "; create it with a PUT.")
end

return schedules
