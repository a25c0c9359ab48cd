-- Goes through a global space's keys, some in each script. Loading a key adopts it, or clears it if the space has been
-- deleted elsewhere. Regions that are owed a snapshot are sent its base, and then its log. Nothing settles meanwhile.
-- The sharing record's `walk` is {after (a key), key and entry (if its log is only partly sent), clears}.
local AT_ONCE = 100
local walk = {}

local function first_after(index, after)
  return redis.call("ZRANGE", index, "(" .. after, "+", "BYLEX", "LIMIT", 0, 1)[1]
end

-- The space has the keys that are yet to be adopted, and the index has tombstones that the history has let go.
local function next_key(sharing, after)
  local listed, indexed = first_after(sharing.space:key("keys"), after), first_after(sharing:key("index"), after)
  if not (listed and indexed) or listed == indexed then return listed or indexed end
  for i = 1, #listed do -- by bytes, as Redis orders them
    local difference = string.byte(listed, i) - (string.byte(indexed, i) or -1)
    if difference ~= 0 then return difference < 0 and listed or indexed end
  end
  return listed
end

-- Calls `visit(id, entry)` for the key's patches after an id, while there is time. Returns the last id if more follow.
function walk.patches(key, after, visit)
  local log, last = key.sharing:key("log"), "(" .. key:entry("\255")
  repeat
    local entries = redis.call("ZRANGE", log, "(" .. key:entry(after), last, "BYLEX", "LIMIT", 0, AT_ONCE)
    for _, entry in ipairs(entries) do
      after = string.sub(entry, #key.name + 2)
      if not key:is_past(after) then visit(after, redis.call("HGET", key.sharing:key("patches"), entry)) end
      if not tx.has_time() then return after end
    end
  until #entries < AT_ONCE
end

local function send_key(key, regions, after)
  local function send(message)
    tx.spend(30 + #(message.value or message.patch or "") / 100)
    for _, region in ipairs(regions) do
      key.sharing:send(message, region)
    end
  end
  if not after and key.record.id ~= "" then send(key:base_message()) end
  return key.record.latest and walk.patches(key, after or key.record.put, function(id, packed)
    local patch = cmsgpack.unpack(packed)
    patch.type, patch.key, patch.id, patch.is_relayed, patch.arrival = "patch", key.name, id, true, nil
    send(patch)
  end)
end

-- False if it must wait for room.
function walk.go_on(sharing)
  local record, place, owed = sharing.record, sharing.record.walk, {}
  for region, peer in pairs(record.peers) do
    if peer.shares and peer.is_owed then table.insert(owed, region) end
  end
  for _, region in ipairs(owed) do
    if tx.full or not use("regions").has_room(region) then
      tx.take_refusal()
      return false
    end
  end
  sharing:save()
  repeat
    local name = place.key or next_key(sharing, place.after)
    if not name then
      record.walk = nil
      for _, region in ipairs(owed) do
        record.peers[region].is_owed = nil
      end
      return true
    end
    local key = use("global_key")(sharing, name)
    place.entry = owed[1] and send_key(key, owed, place.entry) or nil
    place.key, place.after = place.entry and name, name
  until not tx.has_time()
  return true
end

return walk
