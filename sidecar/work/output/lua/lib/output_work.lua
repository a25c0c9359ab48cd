-- What is known of one piece of work's output: in run_output:ID for a task, and in work_output:WORK for an event.
--   TASK          its latest dispatch: {fence, attempt, path, speaker, is_shared, is_over, keys, kept_keys (counts)}
--   TASK\nHASH    a key, by the fence of the dispatch that said it
--   \nFENCE       a dispatch that has keys and was not reset
-- TASK is empty for an event. The `speaker` is the one sidecar that may hold the dispatch's text back to join it,
-- until the dispatch `is_shared` with another.
local notes = use("output_notes")
local Work, works = {}, {}
Work.__index = Work

local function load(key, owner)
  local packed = redis.call("HGET", key, owner.task or "")
  owner.key, owner.last = key, packed and cmsgpack.unpack(packed) or nil
  return setmetatable(owner, Work)
end

function works.of_task(run, name)
  return load(run:key("output"), { run = run.id, task = name, tenant = run.tenant, path = run.output.path })
end

-- Without `path`, it is that of the latest dispatch.
function works.of_event(pointer, path)
  local head = use("queue").head(pointer)
  local work = load(tx.key("work_output", pointer.work), { run = head.run, tenant = head.tenant })
  work.path = path or (work.last and work.last.path)
  return work
end

-- Nil unless its run's feed is open.
function works.of_task_pointer(pointer)
  local run = use("run").get(pointer.run)
  return run and run.output and use("task_of")(pointer) and works.of_task(run, pointer.task) or nil
end

function Work:save() redis.call("HSET", self.key, self.task or "", cmsgpack.pack(self.last)) end

function Work:note(note)
  local last = self.last or {}
  note.run, note.task, note.tenant, note.dispatch = self.run, self.task, self.tenant, last.fence
  note.attempt = note.attempt or last.attempt
  notes.add(last.path or self.path, note)
end

-- Note the latest dispatch's last record, behind the text that its speaker holds. The stream takes no more of it then.
function Work:close(note)
  local last = self.last
  if last and last.speaker then
    note.closes, note.speakers = true, { last.speaker }
    tx.signal("output_closed", last.fence, last.speaker)
  end
  if note.kind ~= "closed" or note.closes then self:note(note) end
end

-- The latest dispatch ends, and what it has said stays.
function Work:keep()
  local last = self.last
  if last.keys then redis.call("HSET", self.key, "\n" .. notes.hex(last.fence), 1) end
  self:close({ kind = "closed" })
  last.is_over, last.speaker, last.kept_keys = true, nil, last.keys or last.kept_keys
  self:save()
end

-- The latest dispatch, unless it was kept or reset, has come to nothing, and the work is tried again.
function Work:reset()
  local last = self.last
  if not last or last.is_over then return end
  self:close({ kind = "reset" })
  last.is_over, last.speaker = true, nil
  self:save()
end

-- A claim that has lapsed may yet be acked, so it is reset only here, when another replaces it.
function Work:begin(claim)
  if self.last and self.last.fence == claim.fence then return end
  self:reset()
  local path, kept_keys = not self.task and self.path or nil, self.last and self.last.kept_keys
  self.last = { fence = claim.fence, attempt = claim.attempt, path = path, kept_keys = kept_keys }
  self:save()
  if self.task then self:note({ kind = "task", state = "running" }) end
end

function Work:key_count() return self.last.keys or self.last.kept_keys or 0 end

-- True unless the key has been said. The caller saves.
function Work:take_key(key)
  local field, fence = (self.task or "") .. "\n" .. redis.sha1hex(key), notes.hex(self.last.fence)
  local said_by = redis.call("HGET", self.key, field)
  if said_by == fence or (said_by and redis.call("HEXISTS", self.key, "\n" .. said_by) == 1) then return false end
  redis.call("HSET", self.key, field, fence)
  self.last.keys = self:key_count() + 1
  return true
end

return works
