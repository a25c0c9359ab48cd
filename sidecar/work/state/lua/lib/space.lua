-- A space of revisioned keys. Every change is a version, kept while it is current or the history can still show it.
--   space:NAME         string  {revision, stamp, floor, floor_stamp, trimmed, bytes, pins, is_listed}; the history follows `floor`
--   versions:NAME      hash    revision -> {key, revision, stamp, previous, agent, at, expires_at, deleted, expired, purged, size,
--                              region (in a global space), staged (until its value is in `values`; see `staged_values`)}
--   values:NAME, patches:NAME  hash  revision -> JSON
--   current:NAME       hash    key -> revision
--   keys:NAME          sorted  the keys of `current`
--   key_versions:NAME  sorted  "<key>\n<revision>"
--   expiring:NAME      sorted  keys by when they expire
--   written_spaces     sorted  the names of all that have keys or a history
-- A stamp is a fence. It tells a revision from another of the same number that Redis has lost.
local USUAL_HISTORY, HISTORY_BYTES, PUSHED_BYTES, AT_ONCE = 10000, 64 * 1024 * 1024, 24 * 1024, 100
-- A listing of several pages keeps the history from being trimmed for a while, but only so far beyond its limits.
local PIN_MS, PIN_STEP_MS, PINNED_REVISIONS, PINNED_BYTES = 10000, 2000, 100000, 64 * 1024 * 1024
local AGE_STEP_MS, OLDER_WRITES_MS = 1000, 60000
-- What the rest of the batch may trim and push, in whichever spaces. Timers trim more, and followers fetch more.
local trims_left, pushed_bytes_left = AT_ONCE, 1024 * 1024
local Space, cache, skips = {}, {}, use("skips")
Space.__index = Space

local function key_version(key, revision) return string.format("%s\n%016d", key, revision) end

function Space:key(part) return tx.key(part, self.name) end

function Space:followers() return tx.topic("space:" .. self.name) end

function Space:exists() return self.settings or self.head.is_listed or not self:is_empty() end

function Space:is_empty()
  return self.head.trimmed == self.head.revision and redis.call("EXISTS", self:key("current")) == 0
end

local function store(space)
  if space:is_empty() and (space.head.revision == 0 or use("empty_spaces").add(space)) then return end
  redis.call("SET", space:key("space"), skips.pack(space.head))
end

function Space:save() tx.finally("space:" .. self.name, store, self) end

function Space:position() return { revision = self.head.revision, stamp = self.head.stamp } end

function Space:version(revision)
  tx.spend(10)
  local packed = revision and redis.call("HGET", self:key("versions"), revision)
  return packed and cmsgpack.unpack(packed) or nil
end

function Space:value(version)
  tx.spend(version.size / 200)
  if version.staged then return use("staged_values").get(version.staged) end
  return redis.call("HGET", self:key("values"), version.revision) or nil
end

-- A version with its value and its patch; see `Change`.
function Space:change(version)
  version.value = self:value(version)
  version.patch = redis.call("HGET", self:key("patches"), version.revision) or nil
  return version
end

function Space:revisions_of(key, through, at_most, oldest_first)
  local index, oldest, newest = self:key("key_versions"), "[" .. key .. "\n", "[" .. key_version(key, through)
  local revisions = oldest_first and redis.call("ZRANGE", index, oldest, newest, "BYLEX", "LIMIT", 0, at_most)
    or redis.call("ZRANGE", index, newest, oldest, "BYLEX", "REV", "LIMIT", 0, at_most)
  for i, member in ipairs(revisions) do
    revisions[i] = tonumber(string.sub(member, -16))
  end
  return revisions
end

-- The key's version as of a revision, or nil if it had no value then.
function Space:get_at(key, revision)
  local version = self:version(self:revisions_of(key, revision, 1)[1])
  if version and not version.deleted then return version end
end

function Space:get(key)
  local version = self:version(redis.call("HGET", self:key("current"), key))
  if not version or version.deleted then return nil end
  if (version.expires_at or math.huge) > tx.now then return version end
  self:write({ key = key, expired = true })
end

function Space:forget(version)
  for _, part in ipairs({ "versions", "values" }) do
    redis.call("HDEL", self:key(part), version.revision)
  end
  redis.call("ZREM", self:key("key_versions"), key_version(version.key, version.revision))
end

-- Forget a key whose deletion at this revision is still its last change.
function Space:unlist(key, revision)
  if tonumber(redis.call("HGET", self:key("current"), key)) ~= revision then return end
  redis.call("HDEL", self:key("current"), key)
  redis.call("ZREM", self:key("keys"), key)
end

-- As a revision leaves the history, nothing can show the version before it any more, nor its own if that is a deletion.
function Space:retire(version)
  local previous = self:version(version.previous)
  if previous then self:forget(previous) end
  redis.call("HDEL", self:key("patches"), version.revision)
  self.head.bytes = self.head.bytes - version.size
  if not version.deleted then return end
  self:forget(version)
  self:unlist(version.key, version.revision)
end

-- `pins` has the lowest pinned revision by when its pin ends. Those times are rounded, so there are only a few.
function Space:pin(revision)
  local pins, ends = {}, tx.text(math.ceil((tx.now + PIN_MS) / PIN_STEP_MS) * PIN_STEP_MS)
  for other_ends, other in pairs(self.head.pins or {}) do
    if tonumber(other_ends) > tx.now then pins[other_ends] = other end
  end
  pins[ends], self.head.pins = math.min(pins[ends] or revision, revision), pins
  self:save()
end

-- When the oldest revision of the history passes `history_age`, if there are both.
function Space:too_old_at()
  local oldest = self.history_ms and self:version(skips.next_revision(self.head, self.head.trimmed))
  return oldest and oldest.at + self.history_ms
end

local function watch_age(space)
  if not space.history_ms then return end
  -- An older sidecar's write sets no timer, so this one looks for such writes.
  local due = space:too_old_at() or use("has_older_sidecar")() and tx.now + math.max(space.history_ms, OLDER_WRITES_MS)
  if due then tx.timer("history", space.name, math.max(due, tx.now + AGE_STEP_MS)) end
end

function Space:is_overfull()
  local head = self.head
  local extra_revisions, extra_bytes = head.revision - head.trimmed - self.history, head.bytes - HISTORY_BYTES
  extra_revisions = extra_revisions - skips.count(head)
  if head.trimmed < head.floor or extra_revisions > PINNED_REVISIONS or extra_bytes > PINNED_BYTES then return true end
  if extra_revisions <= 0 and extra_bytes <= 0 and (self:too_old_at() or math.huge) > tx.now then return false end
  for ends, revision in pairs(head.pins or {}) do
    if revision <= head.trimmed and tonumber(ends) > tx.now then
      tx.timer("space", self.name, tonumber(ends))
      return false
    end
  end
  return true
end

function Space:trim()
  local head = self.head
  if self.history_ms then tx.finally("age:" .. self.name, watch_age, self) end
  while self:is_overfull() do
    if trims_left <= 0 then return tx.timer("space", self.name, tx.now) end
    tx.spend(20)
    head.trimmed, trims_left = head.trimmed + 1, trims_left - 1
    local version = self:version(head.trimmed)
    if not version then
      skips.trim_past(head)
    elseif head.trimmed > head.floor then
      head.floor, head.floor_stamp = head.trimmed, version.stamp
    end
    if version then self:retire(version) end
    self:save()
  end
end

-- The change also goes to the sidecars that follow the space. They fetch a large one themselves.
function Space:publish(version, write, previous_stamp)
  version.after_stamp, version.space = previous_stamp, self.name
  if not write.staged and version.size <= math.min(PUSHED_BYTES, pushed_bytes_left) then
    pushed_bytes_left = pushed_bytes_left - version.size
    version.value, version.patch = write.value, write.patch
  end
  tx.signal("state_changed", version, self:followers())
end

-- `write` is {key, value (nil deletes), staged, patch, expires_at, expired, region, agent}. Returns its revision.
function Space:write(write)
  if self.is_global and not write.region then tx.hook("global_write", self, write) end
  tx.spend(80 + #(write.value or "") / 200)
  local head, key = self.head, write.key
  skips.before_write(head)
  local version = {
    key = key,
    revision = head.revision + 1,
    stamp = tx.fence(),
    previous = tonumber(redis.call("HGET", self:key("current"), key)),
    agent = not write.expired and (write.agent or tx.agent) or nil,
    region = write.region,
    at = tx.now,
    expires_at = write.expires_at,
    deleted = write.value == nil or nil,
    expired = write.expired,
    staged = write.staged,
    size = write.staged and write.staged.size or #(write.value or "") + #(write.patch or ""),
  }
  local revision, previous_stamp = version.revision, head.stamp
  redis.call("HSET", self:key("versions"), revision, cmsgpack.pack(version))
  if write.staged then
    use("staged_values").assign(write.staged, self, revision)
  elseif write.value then
    redis.call("HSET", self:key("values"), revision, write.value)
  end
  if write.patch then redis.call("HSET", self:key("patches"), revision, write.patch) end
  redis.call("HSET", self:key("current"), key, revision)
  redis.call("ZADD", self:key("keys"), 0, key)
  redis.call("ZADD", self:key("key_versions"), 0, key_version(key, revision))
  if write.expires_at then
    redis.call("ZADD", self:key("expiring"), write.expires_at, key)
    tx.timer("space", self.name, write.expires_at)
  else
    redis.call("ZREM", self:key("expiring"), key)
  end
  if not head.is_listed then
    redis.call("ZADD", tx.key("written_spaces"), 0, self.name)
    use("empty_spaces").remove(self.name)
    head.is_listed = true
  end
  head.revision, head.stamp, head.bytes = revision, version.stamp, head.bytes + version.size
  self:save()
  trims_left = trims_left + 1 -- so that trimming keeps up with any rate of writes
  self:trim()

  local facts = { space = self.name, key = key, revision = revision, run = write.run, event = write.event }
  facts.task, facts.traceparent = write.task, write.traceparent
  tx.audit(write.expired and "state.expired" or write.value and "state.written" or "state.deleted", facts)
  if self.announces then
    local data = { space = self.name, key = key, revision = revision, deleted = write.value == nil }
    tx.announce("sidecar.state.changed", { subject = key, run = write.run, cause = write.event }, data)
  end
  self:publish(version, write, previous_stamp)
  return revision
end

-- Expire some of the keys that are due. Returns when the next one is, if there is one.
function Space:expire_due()
  local expiring = self:key("expiring")
  local each = self.is_global and tx.in_time or ipairs -- a global key's value is copied as it expires
  for _, key in each(redis.call("ZRANGE", expiring, "-inf", tx.now, "BYSCORE", "LIMIT", 0, AT_ONCE)) do
    self:write({ key = key, expired = true })
  end
  return tonumber(redis.call("ZRANGE", expiring, 0, 0, "WITHSCORES")[2])
end

-- Does the history go on from this position? One without a stamp is taken at its word.
function Space:can_resume(position)
  local head, revision = self.head, position.revision
  if revision < head.floor or revision > head.revision or skips.has_skipped(head, revision) then return false end
  if not position.stamp then return true end
  return position.stamp == (revision == head.floor and head.floor_stamp or self:version(revision).stamp)
end

-- If Redis no longer has a position that a sidecar saw, skip past it and begin a new history, so that
-- followers and watchers start afresh without waiting for a write.
function Space:disown_if_lost(seen)
  local head = self.head
  if seen.revision < head.floor or self:can_resume(seen) then return end
  head.revision, head.stamp = math.max(head.revision, seen.revision) + 1, tx.fence()
  head.floor, head.floor_stamp, head.pins = head.revision, head.stamp, nil
  self:save()
  self:trim()
  tx.audit("space.rolled_back", { space = self.name, revision = head.revision })
  tx.signal("state_reset", self.name, self:followers())
end

-- Remove all keys and history. That takes a revision, and the history begins anew from there.
function Space:wipe()
  for _, part in ipairs({ "versions", "values", "patches", "current", "keys", "key_versions", "expiring", "purging" }) do
    redis.call("UNLINK", self:key(part)) -- Redis frees a large one in the background
  end
  tx.clear_timer("space", self.name)
  tx.clear_timer("history", self.name)
  skips.before_write(self.head)
  self.head = use("empty_spaces").head_at(self.head.revision + 1, tx.fence())
  self:save()
  tx.spend(200)

  local facts = { space = self.name, revision = self.head.revision }
  tx.audit("space.deleted", facts)
  if self.announces then tx.announce("sidecar.space.deleted", { subject = self.name }, facts) end
  tx.signal("state_removed", { self.name, self.head.revision, self.head.stamp }, self:followers())
  tx.signal("state_reset", self.name, self:followers())
end

function Space:gone()
  local detail = "The history of this space runs from revision %d to %d. Read the space afresh, and go on from there."
  return tx.refuse("history_gone", string.format(detail, self.head.floor, self.head.revision))
end

function Space:read_settings()
  self.settings = use("definitions").get("space", self.name)
  local settings = self.settings and cjson.decode(self.settings) or { history = USUAL_HISTORY }
  self.history, self.announces, self.is_global = settings.history, settings.announce, settings.scope == "global"
  self.history_ms = self.settings and tonumber(use("records").get("history_age", self.name) or "")
end

-- Whatever a script has shown of the space, its sidecar learns how far that may reach.
local function report_seen(space)
  local head = space.head
  if head.revision > 0 then tx.signal("state_seen", { space.name, head.revision, head.stamp }, tx.instance) end
end

return function(name)
  if not cache[name] then
    local packed = redis.call("GET", tx.key("space", name))
    local head = packed and skips.unpack(packed) or use("empty_spaces").head_of(name)
    tx.spend(30)
    cache[name] = setmetatable({ name = name, head = head }, Space)
    cache[name]:read_settings()
    tx.finally("seen:" .. name, report_seen, cache[name])
  end
  return cache[name]
end
