-- A run. It is loaded once a batch, and stored at the batch's end.
--   run:ID         string  the record: see `RunState`
--   run_input:ID   string  JSON
--   run_names:ID   string  every task's name, each followed by a line break
--   run_PART:ID    hash    by task: specs, tasks (its state; absent until it has one), needs, dependents, data,
--                          results, artifacts, usage, output
--   run_live:ID    set     tasks that are ready or running, other than manual ones
--   run_spoilt:ID  set     tasks that are failed, skipped or cancelled
--   run_agenda:ID  list    see `agenda`
--   run_due:ID     sorted  tasks, by when their delay or their timeout ends
--   run_held:ID    set     tasks that may start once the agenda is empty
--   run_blamed:ID  set     `finally` tasks with a need that has ended and is not done
--   runs, runs:STATE, runs:stalled  sorted  ids by creation
local PARTS = {
  "input",
  "names",
  "specs",
  "tasks",
  "needs",
  "dependents",
  "data",
  "results",
  "artifacts",
  "live",
  "spoilt",
  "agenda",
  "due",
  "held",
  "blamed",
  "children",
  "undoable",
  "undone",
  "usage",
  "output",
}
-- For the archive: the parts that are not hashes. The agenda is empty by then.
local KINDS = {
  input = "string",
  names = "string",
  live = "set",
  spoilt = "set",
  held = "set",
  blamed = "set",
  children = "set",
  due = "sorted",
  undoable = "sorted",
}
local MOST_COPY_TERMS = 16
local Run, runs, cache = {}, {}, {}
Run.__index = Run

function Run:key(part) return tx.key("run_" .. part, self.id) end

-- When the run's timer has something to do.
local function next_due(run)
  if run.state ~= "running" then return math.min(run.expires_at, run.agenda_due or math.huge) end
  if run.ending then return run.agenda_due end
  local due = math.min(
    run.deadline_at or math.huge,
    run.is_quiet and math.huge or run.active_at + run.stale_ms + (run.grace_ms or 0)
  )
  return math.min(due, run.agenda_due or math.huge, run.task_due or math.huge)
end

local function store(id)
  local run = cache[id]
  if not run then return end
  if run.home then tx.hook("remote_run_stored", run) end
  local due = next_due(run)
  if due < (run.due or math.huge) then
    run.due = due
    tx.timer("run", run.id, due)
  end
  redis.call("SET", tx.key("run", run.id), cmsgpack.pack(run))
  if run.state ~= "running" then tx.hook("ended_run_stored", run) end
end

function Run:save() tx.finally("run:" .. self.id, store, self.id) end

-- Something has happened, so it is not stalled.
function Run:touch()
  if self.stalled then redis.call("ZREM", tx.key("runs", "stalled"), self.id) end
  self.active_at, self.stalled, self.is_quiet, self.grace_ms = tx.now, nil, nil, nil
  self:save()
end

-- Differs after each retry, and for a later run with the same id. `views.py` spells it the same way.
function Run:version() return tx.text(self.created) .. "." .. tx.text(self.round) end

-- True, or a refusal. `version` is what the caller saw, if it says.
function Run:is_as_seen(version)
  if not version or version == self:version() then return true end
  local is_same_run = string.match(version, "^%d+") == tx.text(self.created)
  local change = is_same_run and "The run has been retried" or "Another run has taken this id"
  return tx.refuse("run_conflict", change .. " since you looked, so nothing was changed.")
end

-- True, or a refusal that brings back an archived ancestor: a cancel must reach a retried run through each of them.
function Run:has_ancestors_at_hand()
  if self.state == "running" or not self.attached_to then return true end
  local above = runs.get(self.parent.run)
  if above then return above.created ~= self.attached_to or above:has_ancestors_at_hand() end
  local stub = runs.stub(self.parent.run, self.attached_to)
  return not stub or tx.refuse("run_archived", nil, stub)
end

-- True, or a refusal with this code: only its home knows whether a remote task is still wanted.
function Run:is_at_home(code)
  if not self.home then return true end
  local detail = "This remote run works a task of the run %s in the region %s. Retry it there."
  return tx.refuse(code, string.format(detail, cjson.encode(self.home.run), cjson.encode(self.home.region)))
end

-- True, or a refusal.
function Run:may_be_retried()
  if not (self:is_at_home("run_conflict") and self:has_ancestors_at_hand()) then return end
  if self.undo then return tx.refuse("run_conflict", "The run's undo has begun, so it cannot be retried. Fork it.") end
  return not (self.ending or self.state == "cancelled")
    or tx.refuse("run_conflict", "A run that has been cancelled, or is just ending, cannot be retried.")
end

function Run:audit(action, record, agent)
  record.run, record.tenant, record.traceparent = self.id, self.tenant, self.traceparent
  tx.audit(action, record, agent)
end

-- The key makes a transition that is made again, after Redis has lost it, the same event.
function Run:announce(event_type, occasion, attributes, data)
  attributes.run, attributes.tenant, attributes.traceparent, data.run = self.id, self.tenant, self.traceparent, self.id
  tx.announce(event_type, attributes, data, table.concat({ self.incarnation, self.round, event_type, occasion }, " "))
end

-- Keep the artifacts in this JSON list, if there is one, for as long as the run.
function Run:keep_artifacts(uris)
  local shas = {}
  for sha in string.gmatch(uris or "", '"artifact://(%x+)') do
    table.insert(shas, sha)
  end
  if shas[1] then tx.hook("run_names_artifacts", self.id, shas) end
end

-- Those that every task gets.
function Run:give_artifacts(uris)
  self.has_artifacts = true
  redis.call("HSET", self:key("artifacts"), "", uris)
  self:keep_artifacts(uris)
end

function Run:set_state(state)
  if self.terms then use("run_index").move(self, self.state, state) end
  if self.state then redis.call("ZREM", tx.key("runs", self.state), self.id) end
  redis.call("ZADD", tx.key("runs", state), self.created, self.id)
  self.state = state
  self:touch()
end

-- One of its steps has a copy of what belongs to another run or tenant, and an erasure of that must find it.
function Run:note_copy(kind, name)
  local index, is_many = use("run_index"), (self.copied or 0) >= MOST_COPY_TERMS
  local term = is_many and index.term_of("copies", "any") or index.term_of("copies " .. kind, name)
  if string.find(self.terms or "", term, 1, true) then return end
  index.move({ terms = term, created = self.created }, nil, self.state)
  self.terms, self.copied = (self.terms or "") .. term, (self.copied or 0) + 1
  self:save()
end

function Run:wake() tx.wake("run:" .. self.id, 1000) end

function Run:finish(state)
  self:set_state(state)
  self.ending, self.ending_by, self.ended_at, self.expires_at = nil, nil, tx.now, tx.now + self.keep_ms
  self:audit("run." .. state, {})
  self:announce("sidecar.run." .. state, "", {}, { state = state, error = self.error, task = self.error_task })
  self.error_task = nil
  self:wake()
  if self.attached_to then use("children").release(self) end
  tx.hook("run_ended", self)
end

-- Begin another round of retries, also if the run has ended.
function Run:reopen()
  if self.state ~= "running" then
    self:set_state("running")
    self.error, self.ended_at, self.expires_at = nil, nil, nil
    if self.attached_to then use("children").attach(self) end
    self.deadline_at = self.deadline_ms and tx.now + self.deadline_ms
    tx.hook("run_began", self, true)
  end
  if self.has_when then
    self.holds_starts, self.agenda_due = true, self.agenda_due or tx.now
  end
  self.round = self.round + 1
  self:touch()
  self:audit("run.retried", {})
end

function Run:destroy()
  tx.hook("run_destroyed", self)
  cache[self.id] = false
  if self.terms then use("run_index").move(self, self.state, nil) end
  for _, part in ipairs(PARTS) do
    redis.call("UNLINK", self:key(part))
  end
  if self.undo_plan then use("undo").abandon(self) end
  redis.call("DEL", tx.key("run", self.id))
  redis.call("ZREM", tx.key("runs"), self.id)
  redis.call("ZREM", tx.key("runs", self.state), self.id)
end

-- Take the record out of Redis, for the archive. The run stays in `runs` and under its terms.
function Run:evict()
  cache[self.id] = false
  redis.call("DEL", tx.key("run", self.id))
  redis.call("ZREM", tx.key("runs", self.state), self.id)
  tx.clear_timer("run", self.id)
end

function runs.reinstate(record)
  local run = setmetatable(record, Run)
  cache[run.id] = run
  redis.call("ZADD", tx.key("runs", run.state), run.created, run.id)
  run:save()
  return run
end

function runs.each_key(id, visit)
  for _, part in ipairs(PARTS) do
    visit(KINDS[part] or "hash", tx.key("run_" .. part, id))
  end
end

-- What is left of a run that is archived; see `stubs`.
function runs.stub(id, created)
  local stub
  tx.hook("run_missing", id, created, function(it) stub = it end)
  return stub
end

-- Nil also for an archived run, which has ended and has nothing running beneath it.
function runs.get(id)
  if cache[id] == nil then
    local packed = redis.call("GET", tx.key("run", id))
    tx.spend(15)
    cache[id] = packed and setmetatable(cmsgpack.unpack(packed), Run)
  end
  return cache[id] or nil
end

function runs.is_taken(id) return runs.get(id) ~= nil or runs.stub(id) ~= nil end

local function terms_of(run)
  local labels, parent = {}, run.parent and run.parent.run
  for name, value in pairs(run.labels or {}) do
    table.insert(labels, name .. ":" .. value)
  end
  if not (labels[1] or parent or run.tenant or run.forked_from or run.about or run.home) then return nil end
  local index = use("run_index")
  local terms = index.terms(labels, parent, run.tenant)
  if run.forked_from then table.insert(terms, index.term_of("fork", run.forked_from)) end
  if run.about then table.insert(terms, index.term_of(run.tenant and "about, with a tenant" or "about", run.about)) end
  if run.home then
    table.insert(terms, index.term_of("from " .. run.home.region, run.home.run))
    if run.tenant then table.insert(terms, index.term_of("from " .. run.home.region .. " tenant", run.tenant)) end
  end
  return table.concat(terms)
end

function runs.create(record)
  local run = setmetatable(record, Run)
  cache[run.id] = run
  run.created, run.created_at, run.agent, run.round, run.total = tx.fence(), tx.now, run.agent or tx.agent, 0, 0
  run.terms = terms_of(run)
  run.log_top = tx.number("top") -- its tasks' steps wait for the events after this one
  run.counts = { waiting = 0, ready = 0, running = 0, done = 0, failed = 0, skipped = 0, cancelled = 0 }
  run.deadline_at = run.deadline_ms and tx.now + run.deadline_ms
  redis.call("ZADD", tx.key("runs"), run.created, run.id)
  run:set_state("running")
  return run
end

-- If the run is archived, the sidecar brings it back and calls the script again.
function runs.not_found(id)
  local stub = runs.stub(id)
  if stub then return tx.refuse("run_archived", nil, stub) end
  return tx.refuse("not_found", "There is no run " .. cjson.encode(id) .. ".")
end

return runs
