-- What any script may send to other regions. It is always in the program, so that any feature can use it.
--   region_queue:PEER  list  messages that are not in JetStream yet: a fence of 16 digits, then {kind, body, owner}
--   region:PEER        hash  see `region_links.lua`
-- The meta hash has `region`, `peers` (names, with spaces between) and `peer_full:PEER` (its `excess`, while full).
local MOST_EXCESS_BYTES, PACK_MS = 64 * 1024 * 1024, 2000
local regions = {}

function regions.peers()
  local names = {}
  for name in string.gmatch(tx.meta.peers or "", "%S+") do
    names[#names + 1] = name
  end
  return names
end

function regions.has(name)
  for _, peer in ipairs(regions.peers()) do
    if peer == name then return true end
  end
  return false
end

local function addressed(to)
  if not to then return regions.peers() end
  return regions.has(to) and { to } or {}
end

-- So much is held for it in Redis, or beyond its room in JetStream, that even work which was taken on should wait.
function regions.is_backed_up(name)
  local queued = tonumber(redis.call("HGET", tx.key("region", name), "queued_bytes")) or 0
  return queued + (tonumber(tx.meta["peer_full:" .. name]) or 0) > MOST_EXCESS_BYTES
end

-- For new work, before its first write. Without `to`, it asks about every peer.
function regions.has_room(to)
  if to and not regions.has(to) then
    return tx.refuse("invalid_request", "There is no region " .. cjson.encode(to) .. " among this region's peers.")
  end
  for _, name in ipairs(addressed(to)) do
    if tx.meta["peer_full:" .. name] or regions.is_backed_up(name) then
      local detail = "Too much is held for the region %s. Mend its link, raise its max_bytes, or retire it."
      return tx.refuse("storage_full", string.format(detail, name), { region = name })
    end
  end
  return true
end

-- `owner` is {run, tenant, space}, by which an erasure finds the message.
function regions.send(to, kind, body, owner)
  local names = addressed(to)
  if not names[1] then return end
  owner = owner and next(owner) and owner or nil
  local item = string.format("%016d", tx.fence()) .. cmsgpack.pack({ kind, body, owner })
  for _, name in ipairs(names) do
    local length = redis.call("RPUSH", tx.key("region_queue", name), item)
    redis.call("HINCRBY", tx.key("region", name), "queued_bytes", #item)
    tx.spend(#item / 100)
    -- The carrier takes until the queue is empty, so only the first message has to wake it.
    if length == 1 then
      tx.signal("region_queued", name, tx.topic("regions"))
      tx.chore("region_pack", name, tx.now + PACK_MS) -- for when no sidecar carries the link
    end
  end
end

return regions
