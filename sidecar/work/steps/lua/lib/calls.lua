-- The recorded calls of a piece of work. Its record names their hash as `calls`, so all can be forgotten in one write.
--   work_calls:FENCE  hash  "" -> {count, last, misses}; serial -> a call (see `Entry`); digest -> a request
-- A request is {serials, fence, used}: its recordings in order, of which the dispatch with that fence has had `used`.
-- Only a recording or a replay moves `used`, so a call that fails, however it does, shifts no other.
-- `last` is the latest dispatch's last call: {fence, call, serial (if it has a recording), replayed (calls so far)}.
local MOST_CALLS, MOST_MISSES, MOST_AT_ONCE = 10000, 100, 256
local Calls, calls = {}, {}
Calls.__index = Calls

function Calls:get(field)
  local packed = redis.call("HGET", self.key, field)
  if packed then tx.spend(#packed / 20) end
  return packed and cmsgpack.unpack(packed) or nil
end

function Calls:put(field, value) redis.call("HSET", self.key, field, cmsgpack.pack(value)) end

function Calls:save() self:put("", self.summary) end

local function open(name)
  local self = setmetatable({ key = tx.key("work_calls", name) }, Calls)
  self.summary = self:get("") or { count = 0 }
  return self
end

function calls.find(work) return work and work.calls and open(work.calls) or nil end

function calls.of(sub, pointer)
  local work = use("work").of(sub, pointer)
  if not work.calls then
    work.calls = tx.text(tx.fence())
    work:save()
  end
  return open(work.calls)
end

function Calls:request(digest, claim)
  local request = self:get(digest) or { serials = {} }
  if request.fence ~= claim.fence then request.fence, request.used = claim.fence, 0 end
  return request
end

-- The place among a request's recordings of the one that this call made or was given.
function Calls:place_of(request, call)
  for place = request.used, math.max(1, request.used - MOST_AT_ONCE), -1 do
    if self:get(request.serials[place]).call == call then return place end
  end
end

function Calls:note_miss(claim, about)
  local summary = self.summary
  if summary.missed_in == claim.attempt then return end
  summary.missed_in = claim.attempt
  local misses = self:get("misses") or {}
  about.attempt, about.at, about.replayed = claim.attempt, tx.now, summary.last.replayed
  table.insert(misses, about)
  if #misses > MOST_MISSES then table.remove(misses, 1) end
  self:put("misses", misses)
end

-- List a call, and give its serial; or nil if the work has too many.
function Calls:add(entry)
  if self.summary.count >= MOST_CALLS then return end
  self.summary.count = self.summary.count + 1
  self:put(self.summary.count, entry)
  return self.summary.count
end

local function drop_blobs(entry)
  for _, ref in ipairs(entry.blobs or {}) do
    use("blobs").drop(ref)
  end
end

-- True if it had a recording.
function Calls:forget(serial)
  local entry = self:get(serial)
  if not entry.blobs then return end
  local request = self:get(entry.digest)
  for place, it in ipairs(request.serials) do
    if it == serial then
      table.remove(request.serials, place)
      if place <= request.used then request.used = request.used - 1 end
      break
    end
  end
  self:put(entry.digest, request)
  drop_blobs(entry)
  entry.blobs, entry.state = nil, "forgotten"
  self:put(serial, entry)
  return true
end

-- The caller saves or destroys the work's record.
function calls.forget_all(work)
  use("clearing").drop_calls(work.calls)
  work.calls = nil
end

-- For `clearing`: drop as many of a forgotten hash's blobs as there is time for. True once it is gone.
function calls.drop(name)
  local self = open(name)
  while self.summary.count > 0 do
    drop_blobs(self:get(self.summary.count))
    self.summary.count = self.summary.count - 1
    if not tx.has_time() then return self:save() end
  end
  redis.call("UNLINK", self.key)
  return true
end

return calls
