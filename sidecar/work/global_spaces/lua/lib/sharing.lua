-- How a space stands with the other regions: its clock, who shares it, and what they all have seen.
--   sharing:NAME  string  the record. It outlasts the space, for the sake of `cleared`.
--     clock, ahead     the latest time that was given or heard of; how far the clock runs ahead of Redis's
--     origin, term     this region's origin, and the history of Redis that it is for
--     own, heard       vectors of this region's changes, and of the others' that have all arrived
--     forgotten        as much of those as was settled when a tombstone last went
--     cleared          the id of the space's last deletion, in whichever region
--     walk, fold       see `global_walk` and `global_folds`
--     peers            by region: {shares (nil until it has said), is_owed (a snapshot), clock, seen, told, sent, got}
--     listed           by region: the space's member of `one_sided`
--   one_sided:REGION  sorted set  a warning for each space that is global only here, or only there
--
-- Each direction starts with `begin` and a snapshot. Then `progress` tells the sender's `clock`, below which it makes
-- no more changes, and `seen`, up to which it has everyone's. The lowest `seen` is the horizon, up to which all is
-- settled. `sent` and `got` are checksums of the changes since `begin`. If they differ, the direction starts again.
local ids = use("change_ids")
local TEND_MS, ASK_AGAIN_MS, WILD_US, WARN_MS = 1000, 60 * 1000, 60 * 1e6, 24 * 3600 * 1000
local PARTS = { "index", "keys", "bases", "log", "patches", "marks", "unsettled", "unfolded", "since", "deleted" }
local Sharing, cache = {}, {}
Sharing.__index = Sharing

function Sharing:key(part) return tx.key("global_" .. part, self.space.name) end

local function list_one_sided(sharing)
  local record, texts = sharing.record, {}
  for region, peer in pairs(record.peers) do
    if peer.shares == false then texts[region] = sharing:one_sided(region) end
  end
  for region in pairs(record.wanted_by or {}) do
    texts[region] = sharing:one_sided(region)
  end
  local listed = record.listed or {}
  for region, text in pairs(listed) do
    if texts[region] ~= text then redis.call("ZREM", tx.key("one_sided", region), text) end
  end
  for region, text in pairs(texts) do
    if listed[region] ~= text then redis.call("ZADD", tx.key("one_sided", region), 0, text) end
  end
  record.listed = next(texts) and texts
end

local function store(sharing)
  list_one_sided(sharing)
  redis.call("SET", tx.key("sharing", sharing.space.name), cmsgpack.pack(sharing.record))
  if sharing.has_changed then tx.chore("global_space", sharing.space.name, tx.now + TEND_MS) end
end

function Sharing:save() tx.finally("sharing:" .. self.space.name, store, self) end

function Sharing:tend_soon()
  self.has_changed = true
  self:save()
end

function Sharing:tend_now()
  self:save()
  tx.timer("global_space", self.space.name, tx.now)
end

function Sharing:log_warning(text) tx.tell_self("space_warning", { self.space.name, text }) end

function Sharing:tick()
  local record = self.record
  record.clock = math.max(record.clock + 1, tx.now * 1000 + record.ahead)
  self:tend_soon()
  return record.clock
end

-- The origin of the changes that are made here.
function Sharing:origin()
  local record, term = self.record, (tx.meta.term or "") .. " " .. (tx.meta.opened or "")
  if record.term ~= term then
    record.term, record.origin = term, ids.new_origin(tx.meta.region .. tx.text(tx.fence()))
  end
  return record.origin
end

function Sharing:id_at(time)
  local origin = self:origin()
  self.record.own = ids.join(self.record.own, { [origin] = time })
  return ids.make(time, origin)
end

-- A clock that is far ahead is followed at its own pace. If it were only counted on from, then of two concurrent writes
-- the busier region's would win, and not the later one.
function Sharing:hear(time, region)
  local record = self.record
  record.clock = math.max(record.clock, time)
  if time - tx.now * 1000 - record.ahead > WILD_US then
    record.ahead = time - tx.now * 1000
    local text = "A change to the space %s came from %s with a time %d s ahead of this region's. Check both clocks."
    record.jump = { at = tx.now, text = string.format(text, self.space.name, region, record.ahead / 1e6) }
    self:log_warning(record.jump.text)
  end
  self:tend_soon()
end

function Sharing:tell(region, message)
  message.space, message.cleared = self.space.name, self.record.cleared
  use("regions").send(region, "space", cmsgpack.pack(message))
end

local function add_up(sum, check) return (sum + check) % 2 ^ 40 end

-- Send a change to the regions that may share the space: all, `only` one, or all `except` one.
function Sharing:send(message, only, except)
  message.space, message.check = self.space.name, tx.fence() % 2 ^ 40
  local body, owner, regions, is_for_all = cmsgpack.pack(message), { space = self.space.name }, {}, true
  for region, peer in pairs(self.record.peers) do
    if peer.shares ~= false and region ~= except and region == (only or region) then
      regions[#regions + 1], peer.sent = region, add_up(peer.sent, message.check)
    else
      is_for_all = false
    end
  end
  self:save()
  if is_for_all and regions[1] then return use("regions").send(nil, "space", body, owner) end
  for _, region in ipairs(regions) do
    use("regions").send(region, "space", body, owner)
  end
end

function Sharing:count_received(region, check)
  local peer = self.record.peers[region]
  peer.got = peer.got and add_up(peer.got, check)
  self:save()
end

-- Start the direction to a region afresh. With `asks`, it is to do the same, and nothing settles until it has.
function Sharing:begin(region, asks)
  self.record.peers[region] = { is_owed = true, sent = 0, began_at = tx.now }
  self:tell(region, { type = "begin", asks = asks })
  self:save()
end

function Sharing:on_begin(region, asks)
  if asks then self:begin(region) end
  local peer = self.record.peers[region]
  peer.shares, peer.got, peer.clock, peer.seen = true, 0, nil, nil
  if peer.is_owed then self:start_walk() end
end

function Sharing:on_progress(region, progress)
  local record, peer = self.record, self.record.peers[region]
  if peer.got == progress.sent then
    peer.clock, peer.seen, record.heard = progress.clock, progress.seen, ids.join(record.heard, progress.own)
    self:hear(progress.clock, region)
  elseif peer.got or tx.now > peer.began_at + ASK_AGAIN_MS then
    self:begin(region, true)
  end
end

function Sharing:start_walk(clears)
  self.record.walk = { after = "", clears = clears or self.record.walk and self.record.walk.clears }
  self:tend_now()
end

local function lowest(record, field)
  local time = record.clock
  for _, peer in pairs(record.peers) do
    if peer.shares ~= false then time = math.min(time, peer[field] or 0) end
  end
  return time
end

function Sharing:horizon()
  local record = self.record
  return record.walk and 0 or math.min(lowest(record, "clock"), lowest(record, "seen"))
end

function Sharing:tell_progress()
  local record = self.record
  local seen = lowest(record, "clock")
  local news = tx.text(record.clock) .. " " .. tx.text(seen)
  for region, peer in pairs(record.peers) do
    if peer.shares and not peer.is_owed and peer.told ~= news then
      peer.told = news
      self:tell(region, { type = "progress", clock = record.clock, seen = seen, own = record.own, sent = peer.sent })
      self:save()
    end
  end
end

-- Catch up with the regions that have joined or been retired.
function Sharing:align()
  local peers, regions, has_lost_one = self.record.peers, use("regions"), false
  for region in pairs(peers) do
    if not regions.has(region) then
      peers[region], has_lost_one = nil, true
      self:tend_now()
    end
  end
  -- A retired region's last changes may have reached only some of the rest, so those exchange snapshots.
  for _, region in ipairs(regions.peers()) do
    if has_lost_one or not peers[region] then self:begin(region, true) end
  end
end

-- The space has become global, or the namespace has got its region. The keys that it has are adopted.
function Sharing:start()
  local record = self.record
  record.is_on, record.peers, record.term, record.wanted_by, record.adopts_after = true, {}, nil, nil, record.cleared
  self:start_walk()
  tx.chore("global_fold", self.space.name, tx.now) -- for keys that were waiting when it was last shared
end

function Sharing:stop()
  local record = self.record
  record.wanted_by = nil
  for region, peer in pairs(record.peers) do
    if peer.shares then self:note_wanted(region, true) end
  end
  record.is_on, record.peers, record.fold = nil, {}, nil
  self:tell(nil, { type = "unshared" })
  self:save()
end

-- Whether a region has the space as a global one, while this one has not.
function Sharing:note_wanted(region, is_wanted)
  self.record.wanted_by = self.record.wanted_by or {}
  self.record.wanted_by[region] = is_wanted or nil
  self:save()
end

function Sharing:drop_keys()
  for _, part in ipairs(PARTS) do
    redis.call("UNLINK", self:key(part))
  end
  self.record.fold, self.record.walk = nil, nil
  self:save()
end

function Sharing:one_sided(region)
  local text = "The space %s is global in %s but not in %s, so the two do not share it."
  local here = tx.meta.region
  if self.record.is_on then return string.format(text, self.space.name, here, region) end
  return string.format(text, self.space.name, region, here)
end

function Sharing:describe()
  local record, sharers, warnings = self.record, {}, {}
  local is_busy = record.is_on and (record.walk or self:horizon() < record.clock)
  for _, region in ipairs(use("regions").peers()) do
    local peer = record.peers[region] or {}
    if peer.shares then table.insert(sharers, region) end
    if peer.shares == false or (record.wanted_by or {})[region] then table.insert(warnings, self:one_sided(region)) end
    is_busy = is_busy or peer.shares ~= false and peer.is_owed
  end
  if record.jump and tx.now < record.jump.at + WARN_MS then table.insert(warnings, record.jump.text) end
  for _, part in ipairs({ "unsettled", "unfolded" }) do
    is_busy = is_busy or record.is_on and redis.call("EXISTS", self:key(part)) == 1
  end
  return { regions = sharers, settled = not is_busy, warnings = warnings }
end

-- Only while the namespace has a region. `is_on` says whether the space is shared.
return function(space)
  local sharing = cache[space.name]
  if not sharing then
    local packed = redis.call("GET", tx.key("sharing", space.name))
    local record = packed and cmsgpack.unpack(packed) or { clock = 0, ahead = 0, peers = {} }
    sharing = setmetatable({ space = space, record = record }, Sharing)
    cache[space.name] = sharing
  end
  if space.is_global and not sharing.record.is_on then sharing:start() end
  if sharing.record.is_on and not space.is_global then sharing:stop() end
  if space.is_global then sharing:align() end
  return sharing
end
