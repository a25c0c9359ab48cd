-- An erasure across regions. Each peer is told, erases what came from this region, and says so; see `Notice`.
--   erasures_abroad  sorted  the erasures that some region has yet to confirm
local erasures = use("erasure")
local abroad = {}

function abroad.send(region, notice) use("regions").send(region, "erasure", cmsgpack.pack(notice)) end

function abroad.await_peers(erasure)
  if not tx.meta.peers then return end
  erasure.awaits = use("regions").peers()
  redis.call("ZADD", tx.key("erasures_abroad"), 0, erasure.id)
end

-- The region is through, or is a peer no longer.
function abroad.stop_awaiting(erasure, region)
  local left = {}
  for _, name in ipairs(erasure.awaits) do
    if name ~= region then table.insert(left, name) end
  end
  erasure.awaits = left[1] and left or nil
  erasure:save()
  if left[1] then return end
  redis.call("ZREM", tx.key("erasures_abroad"), erasure.id)
  if erasure.phase == "regions" then erasure:finish() end
end

function abroad.awaiting(region)
  local found = {}
  for _, id in ipairs(redis.call("ZRANGE", tx.key("erasures_abroad"), 0, -1)) do
    for _, name in ipairs(erasures.get(id).awaits) do
      if name == region then table.insert(found, erasures.get(id)) end
    end
  end
  return found
end

function abroad.apply(notice, from)
  if notice.is_done then
    local own = erasures.get(notice.id)
    return own and own.awaits and abroad.stop_awaiting(own, from.region)
  end

  local id = string.sub(redis.sha1hex(from.region .. " " .. notice.id), 1, 32)
  local known = erasures.get(id)
  if known then
    if known.phase == "done" and notice.agent then abroad.send(from.region, { id = notice.id, is_done = true }) end
    return
  end
  for _, run in ipairs(notice.runs or {}) do
    redis.call("ZADD", tx.key("erased_origin_runs", id), 0, run)
  end
  if not notice.agent then return end

  local origin = { region = from.region, id = notice.id, logged = notice.logged, spaces = notice.spaces }
  origin.began = notice.began
  local erasure = erasures.create({ id = id, tenant = notice.tenant, spaces = {}, origin = origin })
  erasure:begin(notice.agent .. "@" .. from.region, 0)
end

return abroad
