-- An erasure; see `Erasure`. While it has not reached its last phases, the meta hash has its id in `erasing`, and
-- what it covers is neither queued nor settled.
--   erasure:ID  string  the record. `began` (a fence) and `through` (a sequence) bound what it covers of a tenant.
--   erased_runs:ID       sorted  the runs that it covers, by creation
--   erased_holders:ID    sorted  other runs, whose steps may have copies of what it covers
--   erased_jobs:ID       sorted  the names of its jobs, by which their events and webhooks are known
--   erased_artifacts:ID  sorted  the artifacts that go unless something else names them
--   erased_copies:ID     sorted  runs' creation fences, by the token below which their archived copies go
--   erased_origin_runs:ID  sorted  for one that a peer has asked for (it has `origin`): that peer's runs
local KEEP_MS = 30 * 24 * 3600 * 1000
local NOTES = { "origin_runs", "holders", "jobs", "artifacts", "copies" } -- `runs` stays until the peers have it
local Erasure, erasures, cache = {}, {}, {}
Erasure.__index = Erasure

function Erasure:key(notes) return tx.key("erased_" .. notes, self.id) end

local function store(id)
  local erasure = cache[id]
  redis.call("SET", tx.key("erasure", id), cmsgpack.pack(erasure))
  if erasure.phase == "done" then redis.call("PEXPIRE", tx.key("erasure", id), KEEP_MS) end
end

function Erasure:save() tx.finally("erasure:" .. self.id, store, self.id) end

function Erasure:count(what, amount)
  self.counts[what] = (self.counts[what] or 0) + (amount or 1)
  self:save()
end

function Erasure:note(notes, member, score) return redis.call("ZADD", self:key(notes), score or 0, member) == 1 end

function Erasure:note_artifacts(text)
  for sha in string.gmatch(text or "", '"artifact://(%x+)') do
    self:note("artifacts", sha)
  end
end

-- `owner` is {run, tenant, region}, and for the tenant's sake one of `sequence`, `created` (a fence) and `at` (a time).
function Erasure:covers(owner)
  -- A peer's reaches only what has come from there, and the runs that have worked its tasks.
  local is_copy = self.origin and owner.region == self.origin.region
  -- An event's `run` is its publisher's word, which does not make one tenant's event another's.
  if self.tenant and (owner.tenant or self.tenant) ~= self.tenant then return false end
  if owner.run and redis.call("ZSCORE", self:key(is_copy and "origin_runs" or "runs"), owner.run) then return true end
  if not (self.tenant and owner.tenant) or (self.origin and not is_copy) then return false end
  if not self.began then return true end
  if owner.sequence then return owner.sequence <= self.through end
  return (owner.created or (owner.at or math.huge) * 1000) <= self.began
end

-- Run `work` in the name of the agent that asked for the erasure, whichever sidecar goes on with it.
function Erasure:act(work, ...) tx.acting_for(self.agent, work, ...) end

function erasures.ids_in_force()
  local ids = {}
  for id in string.gmatch(tx.meta.erasing or "", "%S+") do
    table.insert(ids, id)
  end
  return ids
end

function Erasure:set_in_force(is_in_force)
  local ids = { is_in_force and self.id or nil }
  for _, id in ipairs(erasures.ids_in_force()) do
    if id ~= self.id then table.insert(ids, id) end
  end
  tx.set("erasing", ids[1] and table.concat(ids, " ") or nil)
  self.is_in_force = is_in_force or nil
  for _, notes in ipairs(is_in_force and {} or NOTES) do
    redis.call("UNLINK", self:key(notes))
  end
end

function Erasure:begin(agent, resume_ms)
  self.agent, self.phase, self.created_at, self.counts = agent, "beginning", tx.now, { runs = 0 }
  use("erasure_regions").await_peers(self)
  self:save()
  tx.timer("erasure", self.id, tx.now + resume_ms)
  tx.audit("erasure.began", { erasure = self.id, run = self.run, tenant = self.tenant }, agent)
end

function Erasure:finish()
  self.phase, self.ended_at = "done", tx.now
  self:save()
  redis.call("UNLINK", self:key("runs"))
  tx.clear_timer("erasure", self.id)
  local record = { erasure = self.id, run = self.run, tenant = self.tenant, counts = self.counts }
  tx.audit("erasure.done", record, self.agent)
  local facts = { id = self.id, counts = self.counts }
  tx.announce("sidecar.erasure.done", { subject = self.id }, facts, "erased " .. self.id)
  tx.wake("erasure:" .. self.id, 1000)
  if self.origin then use("erasure_regions").send(self.origin.region, { id = self.origin.id, is_done = true }) end
end

function erasures.get(id)
  if cache[id] == nil then
    local packed = redis.call("GET", tx.key("erasure", id))
    cache[id] = packed and setmetatable(cmsgpack.unpack(packed), Erasure)
  end
  return cache[id] or nil
end

-- Nil once another sidecar has got past the phases that remove anything.
function erasures.in_force(id)
  local erasure = erasures.get(id)
  return erasure and erasure.is_in_force and erasure or nil
end

function erasures.create(record)
  cache[record.id] = setmetatable(record, Erasure)
  return record
end

return erasures
