-- Drops what a global space keeps for changes that may yet arrive, once the horizon shows that none will.
local ids = use("change_ids")
local AT_ONCE, LONG_LOG = 100, 200
local settling = {}

-- Remove some patches that the base has made needless. True if there may be more.
local function sweep(key)
  local record, sharing = key.record, key.sharing
  if not record.latest or key:is_folding() then return false end
  -- A patch may be older than the base and yet not in it, if its region joined late. The fold finds those.
  local through = (record.is_unfolded or record.is_contested) and record.put or ids.later(record.id, record.put)
  local first, last = "[" .. key:entry(""), "[" .. key:entry(through)
  local entries = redis.call("ZRANGE", sharing:key("log"), first, last, "BYLEX", "LIMIT", 0, AT_ONCE)
  if entries[1] then
    tx.spend(3 * #entries)
    redis.call("ZREM", sharing:key("log"), unpack(entries))
    redis.call("HDEL", sharing:key("patches"), unpack(entries))
  end
  record.count = record.count - #entries
  if record.count == 0 then
    record.latest, record.logged, record.count, record.unmarked, record.ttl_time = nil, nil, nil, nil, nil
  end
  return #entries == AT_ONCE
end

-- Every region has all of the log, so the current value becomes the base.
local function fold_all(key)
  local record, version = key.record, key:version()
  record.id, record.folded = key:last_id(), ids.join(record.folded, record.logged)
  record.has_value, record.expires_at = true, version.expires_at
  key:keep_base(nil)
  -- Others may have folded the same patches in another order.
  if record.is_contested then key.sharing:send(key:base_message()) end
  record.is_contested = nil
end

local function forget(key, horizon)
  local sharing, record = key.sharing, key.sharing.record
  record.forgotten = ids.join(ids.join(record.forgotten, record.heard, horizon), record.own, horizon)
  if key.record.put > (record.cleared or "") then use("past_deletions").note(key, ids.time(key.record.put)) end
  key:look_again_at(nil)
  redis.call("HDEL", sharing:key("keys"), key.name)
  redis.call("ZREM", sharing:key("index"), key.name)
end

-- The region that wrote last deletes an expired key, since another's clock may be ahead.
local function is_ours(key)
  local peer = key.sharing.record.peers[key.record.region]
  return not (peer and peer.shares)
end

local function settle(key, horizon)
  local record, has_more = key.record, sweep(key)
  if has_more then return key:store() end
  if record.is_unfolded or record.touched > horizon then
    local may_shorten = (record.count or 0) >= LONG_LOG and record.due > 0 and not record.is_unfolded
    if may_shorten then key:fold_soon("only the base") end
    key:look_again_at(math.max(record.touched, horizon + 1))
  elseif record.has_expired then
    key:look_again_at(horizon + 1)
    if is_ours(key) then key:delete_through(key:last_id()) end
  elseif key:has_patches() then
    fold_all(key)
  elseif record.has_value then
    record.by = nil
    key:keep_base(nil)
    key:look_again_at(nil)
  else
    return forget(key, horizon)
  end
  key:store()
end

local function sweep_marks(sharing, horizon)
  local marks = redis.call("ZRANGE", sharing:key("marks"), "-inf", horizon, "BYSCORE", "LIMIT", 0, AT_ONCE)
  if not marks[1] then return false end
  tx.spend(2 * #marks)
  redis.call("ZREM", sharing:key("marks"), unpack(marks))
  sharing.record.marks_from = math.max(sharing.record.marks_from or 0, horizon)
  return true
end

-- True if there is more to do.
function settling.go_on(sharing)
  local horizon = sharing:horizon()
  sharing:save()
  repeat
    local name = redis.call("ZRANGE", sharing:key("unsettled"), "-inf", horizon, "BYSCORE", "LIMIT", 0, 1)[1]
    if name then
      settle(use("global_key")(sharing, name), horizon)
    elseif not sweep_marks(sharing, horizon) then
      return false
    end
  until not tx.has_time()
  return true
end

return settling
