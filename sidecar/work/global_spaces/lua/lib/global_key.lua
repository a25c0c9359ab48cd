-- A key of a global space: a base, and a log of patches. Its value is the base with the patches applied in the order of
-- their ids. Two regions' keys merge by taking the greater base and both logs, which gives the same in any order.
-- The value itself is in the space. A patch that commutes with all later ones is applied to it at once; for any other
-- change that comes out of order, a sidecar folds the log anew.
--   global_keys:NAME       hash    key -> record
--     id, folded            the base's last change; a vector of the patches in it
--     put, purged           the ids of the last PUT or DELETE, which discards all before it, and of the last purge
--     has_value, expires_at of the base. `is_apart` if it is in `global_bases`, and is not the space's current value.
--     latest, logged, count of the log: its last id, a vector, and its length
--     touched, due          the clock at the last change; the key's score in `global_unsettled`
--     region, agent         whose the change with the last id was. `by` has both for the last to arrive.
--     is_unfolded, is_stale it is in `global_unfolded`; its value is out of date
--     is_contested          the log has a patch that is older than the base
--     unmarked, ttl_time    the times of the last patches that left no marks, and that set an expiry
--   global_index:NAME      sorted  the same keys
--   global_bases:NAME      hash    key -> JSON
--   global_log:NAME        sorted  "<key>\n<id>"
--   global_patches:NAME    hash    "<key>\n<id>" -> {patch, expires_at, region, agent, arrival}
--   global_marks:NAME      sorted  "<key>\n<operation>\n<field>", by the time of the last such step
--   global_unsettled:NAME  sorted  keys, by the horizon at which to look at them
--   global_unfolded:NAME   sorted  keys whose log is to be folded, by when they began to wait
local ids = use("change_ids")
local MOST_COMPARED = 100
-- For each step, the later ones on its field that it does not commute with. Adds differ only in the members' order.
local CLASHES = {
  merge = { "incr", "add", "remove" },
  incr = { "add" },
  add = { "incr", "remove" },
  remove = { "add" },
}
local Key = {}
Key.__index = Key

function Key:entry(id) return self.name .. "\n" .. id end

function Key:last_id() return ids.later(self.record.id, self.record.latest or "") end

-- The latest version in the space, even if it is a deletion or past its expiry.
function Key:version() return self.space:version(redis.call("HGET", self.space:key("current"), self.name)) end

function Key:look_again_at(time)
  if self.record.due == time then return end
  self.record.due = time
  if time then return redis.call("ZADD", self.sharing:key("unsettled"), time, self.name) end
  redis.call("ZREM", self.sharing:key("unsettled"), self.name)
end

function Key:store()
  if self.is_new then redis.call("ZADD", self.sharing:key("index"), 0, self.name) end
  self.is_new = false
  redis.call("HSET", self.sharing:key("keys"), self.name, cmsgpack.pack(self.record))
end

-- After a change.
function Key:save()
  local record = self.record
  record.touched = self.sharing.record.clock
  self:look_again_at(record.due or record.touched)
  self.sharing:tend_soon()
  self:store()
end

function Key:base_value()
  if not self.record.has_value then return nil end
  if self.record.is_apart then return redis.call("HGET", self.sharing:key("bases"), self.name) end
  return self.space:value(self:version())
end

function Key:keep_base(value)
  if value then
    redis.call("HSET", self.sharing:key("bases"), self.name, value)
  elseif self.record.is_apart then
    redis.call("HDEL", self.sharing:key("bases"), self.name)
  end
  self.record.is_apart = value and true or nil
end

-- Before the current value stops being the base.
function Key:set_base_apart()
  if not self.record.is_apart then self:keep_base(self:base_value()) end
end

function Key:base_message()
  local record = self.record
  return {
    type = "base",
    key = self.name,
    id = record.id,
    folded = record.folded,
    put = record.put,
    purged = record.purged,
    value = self:base_value(),
    expires_at = record.expires_at,
    region = record.region,
    agent = record.agent,
    is_relayed = true,
  }
end

-- Whether a patch is in the base, or discarded by it.
function Key:is_past(id) return id <= self.record.put or ids.covers(self.record.folded, id) end

function Key:has(id)
  if self:is_past(id) then return true end
  return id <= (self.record.latest or "") and redis.call("HEXISTS", self.sharing:key("patches"), self:entry(id)) == 1
end

function Key:has_patches()
  for origin, time in pairs(self.record.logged or {}) do
    if not self:is_past(ids.make(time, origin)) then return true end
  end
  return false
end

-- `only_base` if the value is right, and the log is only to be shortened.
function Key:fold_soon(only_base)
  local record = self.record
  if not record.is_unfolded then redis.call("ZADD", self.sharing:key("unfolded"), tx.now, self.name) end
  record.is_unfolded, record.is_stale = true, not only_base or record.is_stale
  tx.chore("global_fold", self.space.name, tx.now)
end

function Key:is_folding() return self.sharing.record.fold and self.sharing.record.fold.key == self.name end

-- Also makes a sidecar that is folding the log drop its result.
function Key:stop_folding()
  if self:is_folding() then self.sharing.record.fold = nil end
  self.record.is_stale = nil
end

function Key:write(write)
  local by = self.record.by or self.record
  write.key, write.region, write.agent = self.name, by.region, by.agent
  local actor = by.region ~= tx.meta.region and (by.agent or "") .. "@" .. by.region or nil
  tx.acting_for(actor, self.space.write, self.space, write)
end

-- Make this the key's value in the space. That takes no revision if it is so already, unless it `is_news`.
function Key:show(value, expires_at, is_news)
  local version, has_expired = self:version(), value and (expires_at or math.huge) <= tx.now or nil
  local is_absent = not version or version.deleted
  self.record.has_expired = has_expired
  if has_expired or not value then
    if not is_absent then self:write({ expired = has_expired }) end
  elseif is_news or is_absent or version.expires_at ~= expires_at or self.space:value(version) ~= value then
    self:write({ value = value, expires_at = expires_at })
  end
end

-- Bring the space's value in line with a base that has changed.
function Key:refresh(value, is_news)
  local record = self.record
  if self:has_patches() then
    self:keep_base(value)
    return self:fold_soon()
  end
  self:stop_folding()
  record.is_contested = nil
  self:show(value, record.expires_at, is_news)
  self:keep_base(record.has_expired and value or nil)
end

function Key:purge_history()
  self:stop_folding()
  self:show(nil)
  if use("purge").begin(self.space, self.name) then use("purge").go_on(self.space, self.name) end
end

-- The value is left to the caller.
function Key:take_base(base)
  local record = self.record
  record.id, record.folded, record.put = base.id, base.folded, ids.later(record.put, base.put)
  record.has_value, record.expires_at = base.value and true or nil, base.expires_at
  if base.id >= (record.latest or "") then
    record.region, record.agent = base.region, base.agent
  end
  if record.latest then self:look_again_at(0) end -- to sweep the patches that it discards
end

local function content(value, expires_at)
  return tonumber(string.sub(redis.sha1hex(tx.text(expires_at or 0) .. (value or "")), 1, 13), 16)
end

-- Positive if `base` is the greater, and 0 if it is the same.
function Key:compare(base)
  local record = self.record
  if base.id ~= record.id then return base.id > record.id and 1 or -1 end
  local order = ids.compare(base.folded, record.folded)
  if order ~= 0 or not base.folded then return order end
  return content(base.value, base.expires_at) - content(self:base_value(), record.expires_at)
end

-- Returns how `base` compared, and whether it taught this key anything.
function Key:merge_base(base)
  local record, order = self.record, self:compare(base)
  local discards, purges = base.put > record.put, (base.purged or "") > (record.purged or "")
  if order <= 0 and not (discards or purges) then return order, false end
  local value = base.value
  record.by = { region = base.region, agent = base.agent }
  if order > 0 then
    self:take_base(base)
  else
    value, record.put = self:base_value(), ids.later(record.put, base.put)
    self:look_again_at(0)
  end
  if purges then
    record.purged = base.purged
    self:purge_history()
    if order <= 0 then record.by = nil end
  end
  self:refresh(value, order > 0 and not base.is_relayed)
  self:save()
  return order, true
end

function Key:deletion(id, purges)
  return { type = "base", key = self.name, id = id, put = id, purged = purges and id or nil, region = tx.meta.region }
end

-- Delete the key everywhere as of a change, and leave what came after that.
function Key:delete_through(id, purges)
  local deletion = self:deletion(ids.just_after(id), purges)
  self.sharing:tick()
  self:merge_base(deletion)
  self.sharing:send(deletion)
end

local function mark(key, operation, field) return key.name .. "\n" .. operation .. "\n" .. field end

-- `patch` is {id, patch, steps, expires_at, region, agent}. One that is too large for Redis to take apart has no steps.
function Key:log(patch)
  local record, sharing, time = self.record, self.sharing, ids.time(patch.id)
  local is_last, marks = patch.id > self:last_id(), {}
  self:set_base_apart()
  sharing.record.arrivals = (sharing.record.arrivals or 0) + 1
  local entry = { patch = patch.patch, expires_at = patch.expires_at, arrival = sharing.record.arrivals }
  entry.region, entry.agent = patch.region, patch.agent
  if is_last then
    record.region, record.agent = patch.region, patch.agent
  end
  redis.call("ZADD", sharing:key("log"), 0, self:entry(patch.id))
  redis.call("HSET", sharing:key("patches"), self:entry(patch.id), cmsgpack.pack(entry))
  record.latest, record.count = ids.later(record.latest or "", patch.id), (record.count or 0) + 1
  record.logged = ids.join(record.logged, { [ids.origin(patch.id)] = time })

  if not patch.steps then record.unmarked = math.max(record.unmarked or 0, time) end
  if patch.expires_at then record.ttl_time = math.max(record.ttl_time or 0, time) end
  for i, step in ipairs(patch.steps or {}) do
    marks[2 * i - 1], marks[2 * i] = time, mark(self, step[1], step[2])
  end
  tx.spend(2 * #marks)
  if marks[1] and is_last then redis.call("ZADD", sharing:key("marks"), unpack(marks)) end
  if marks[1] and not is_last then redis.call("ZADD", sharing:key("marks"), "GT", unpack(marks)) end
end

-- A sidecar that is folding the log began before this patch, so its result needs the patch too.
function Key:note_applied(steps, expires_at)
  if not self:is_folding() then return end
  if steps then
    redis.call("RPUSH", self.sharing:key("since"), cmsgpack.pack({ steps = steps, expires_at = expires_at }))
  else
    self.sharing.record.fold = nil
    self:fold_soon()
  end
end

-- Of a patch that is not the last, the steps that no later one replaces; nil if one does not commute with those.
function Key:commuting_steps(patch)
  local record, time, steps = self.record, ids.time(patch.id), {}
  if patch.id < record.id or time <= math.max(record.unmarked or 0, self.sharing.record.marks_from or 0) then return end
  if #patch.steps > MOST_COMPARED or patch.expires_at and time <= (record.ttl_time or 0) then return end
  local function last(operation, step)
    return tonumber(redis.call("ZSCORE", self.sharing:key("marks"), mark(self, operation, step[2]))) or 0
  end
  for _, step in ipairs(patch.steps) do
    local merged = last("merge", step)
    if merged == time then return end
    if merged < time then
      for _, operation in ipairs(CLASHES[step[1]]) do
        if last(operation, step) >= time then return end
      end
      if step[1] == "add" and last("add", step) >= time then self:fold_soon() end
      steps[#steps + 1] = step
    end
  end
  return steps
end

local function no_value() end

-- The value after these steps; nil if they do not fit it, or are too much work.
function Key.patched(value, steps)
  return not steps[1] and value or use("patch")(value or "{}", steps, true, no_value) or nil
end

function Key:apply(patch, steps)
  local version = self:version()
  local current = version and not version.deleted and version or nil
  if self.record.has_expired or (current and current.expires_at or math.huge) <= tx.now then return false end
  if not steps[1] and not patch.expires_at then return true end
  use("patch_work").allow(400) -- half of the usual, since the link's script has more to do
  local value = (current or steps[1]) and Key.patched(current and self.space:value(current), steps)
  if not value then return false end
  self:write({ value = value, patch = patch.patch, expires_at = patch.expires_at or current and current.expires_at })
  self:note_applied(steps, patch.expires_at)
  return true
end

-- Take in another region's patch, which this key does not have.
function Key:merge_patch(patch)
  local steps = patch.steps
  if steps and patch.id < self:last_id() then steps = self:commuting_steps(patch) end
  self:log(patch)
  self.record.by = { region = patch.region, agent = patch.agent }
  if not (steps and self:apply(patch, steps)) then self:fold_soon() end
  self:save()
end

-- What was written while the space was not shared counts as a PUT or DELETE of that time. It has no `region`.
function Key:adopt()
  local record, sharing, version = self.record, self.sharing, self:version()
  local is_absent = not version or version.deleted
  if version and (version.region or version.stamp == record.adopted) or is_absent and self.is_new then return end
  -- The history of a key that was deleted then may have moved on.
  local had_value = (record.has_value or self:has_patches()) and not (record.has_expired or record.is_unfolded)
  if not (version or had_value) then return end
  local after = ids.time(ids.later(self:last_id(), sharing.record.adopts_after or ""))
  local time = math.max(version and version.at * 1000 or 0, after + 1)
  time = (use("past_deletions").after(self, time - 1) or time - 1) + 1 -- it was written after any deletion seen here
  local id = sharing:id_at(time)
  sharing.record.clock, record.adopted = math.max(sharing.record.clock, time), version and version.stamp
  self:stop_folding()
  self:keep_base(nil)
  self:take_base({
    id = id,
    put = id,
    value = not is_absent or nil,
    expires_at = version and version.expires_at,
    region = tx.meta.region,
    agent = version and version.agent,
  })
  record.has_expired, record.purged = nil, record.purged or sharing.record.adopts_after
  self:save()
end

return function(sharing, name)
  local packed, cleared = redis.call("HGET", sharing:key("keys"), name), sharing.record.cleared
  local record = packed and cmsgpack.unpack(packed) or { id = "", put = "" }
  local key = { sharing = sharing, space = sharing.space, name = name, record = record, is_new = not packed }
  setmetatable(key, Key)
  tx.spend(20)
  if sharing.record.walk then key:adopt() end
  -- The deletion of the space reaches a key by the walk, or when the key is next used.
  if cleared and cleared > (record.purged or "") then
    if sharing.record.walk and (not key.is_new or sharing.record.walk.clears and key:version()) then
      local deletion = key:deletion(cleared, true)
      deletion.region = sharing.record.cleared_by or deletion.region
      key:merge_base(deletion)
    else
      record.purged, record.put = cleared, ids.later(record.put, cleared)
    end
  end
  return key
end
