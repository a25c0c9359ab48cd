-- A piece of work, through all its attempts: a task of one run, or an event in one subscription. Its record is made
-- when something is first kept for it, and the pointer then has its id as `work`.
--   work:ID       hash  "" -> the record; `step` has the other fields
--   work_PART:ID        whatever is kept for it
--   works:OWNER   set   ids, by the subscription's incarnation and by the run's `created`
-- The record has `subscription` and `sequence` (of its latest pointer), and a task's has `run` and `task`.
local codec = use("compact")("subscription sequence serial count open blobs ends is_listed run task", "id")
local Work, works, cache = {}, {}, {}
Work.__index = Work

function Work:key(part) return tx.key(part and "work_" .. part or "work", self.id) end

-- Store the record, with any other fields and values of its hash.
function Work:save(...) redis.call("HSET", self:key(), "", codec.pack(self), ...) end

function Work:destroy()
  cache[self.id] = false
  redis.call("UNLINK", self:key(), self:key("values"))
end

-- Its subscription and pointer, while it is in a queue.
function Work:pointer()
  local sub = use("subscriptions").get(self.subscription)
  local pointer = sub and use("queue").load(sub.name, self.sequence)
  if pointer and pointer.work == self.id then return sub, pointer end
end

-- A miss is not cached, since the archive may bring the record back within the batch.
function works.get(id)
  if not cache[id] then
    local packed = redis.call("HGET", tx.key("work", id), "")
    cache[id] = packed and setmetatable(codec.unpack(packed), Work)
    if packed then cache[id].id = id end
  end
  return cache[id] or nil
end

-- For the archive, which may go on to delete the record.
function works.peek(id)
  local work = works.get(id)
  cache[id] = nil
  return work
end

local function hashed(text) return string.sub(redis.sha1hex(text), 1, 20) end

-- `created` is the run's, as text.
function works.id_of_task(created, task) return hashed(created .. "\n" .. task) end

local function id_of(sub, pointer)
  local run = pointer.generation and use("run").get(pointer.run)
  if run then return works.id_of_task(tx.text(run.created), pointer.task), run end
  -- The event's id is part of it, because a cut log reuses sequences.
  local origin = tx.text(pointer.origin or pointer.sequence)
  return hashed(sub.incarnation .. " " .. origin .. " " .. use("queue").head(pointer).event)
end

-- The pointer's work, which is made if need be. It stores the pointer then.
function works.of(sub, pointer)
  local work = pointer.work and works.get(pointer.work)
  if work then return work end
  local id, run = id_of(sub, pointer)
  work = works.get(id) or setmetatable({ id = id, serial = 0, count = 0, open = 0, blobs = 0, ends = 0 }, Work)
  cache[id], pointer.work = work, id
  work.subscription, work.sequence, work.is_removed = sub.name, pointer.sequence, nil
  if run then
    work.run, work.task, run.has_work = run.id, pointer.task, true
    run:save()
    redis.call("SADD", tx.key("works", tx.text(run.created)), id)
  end
  redis.call("SADD", tx.key("works", sub.incarnation), id)
  work:save()
  use("queue").save(sub.name, pointer)
  return work
end

-- Let a new pointer take up the work of an earlier one, if that had a record.
function works.take_up(sub, pointer)
  local work = works.get((id_of(sub, pointer)))
  if work and not work.is_removed then works.of(sub, pointer) end
end

return works
