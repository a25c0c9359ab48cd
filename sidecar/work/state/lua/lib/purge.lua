-- Takes a deleted key's versions out of the history, some in each script.
--   purging:NAME  sorted  keys by the revision through which they are purged
-- Watches need every revision of the history, so a purged one stays in it as a deletion, without its value.
local AT_ONCE, RESUME_MS = 200, 1000
local purge = {}

-- Returns the revision of the key's last version, or nil if it has none.
function purge.begin(space, key)
  local last = space:revisions_of(key, space.head.revision, 1)[1]
  if not last then return nil end
  redis.call("ZADD", space:key("purging"), last, key)
  tx.timer("history", space.name, tx.now + RESUME_MS)
  tx.audit("state.purged", { space = space.name, key = key, revision = last })
  return last
end

local function erase(space, version)
  space:forget(version)
  if version.revision <= space.head.trimmed then return end
  redis.call("HDEL", space:key("patches"), version.revision)
  space.head.bytes = space.head.bytes - version.size
  if not version.deleted then
    version.deleted, version.purged, version.size = true, true, 0
    version.expires_at, version.staged = nil, nil
  end
  redis.call("HSET", space:key("versions"), version.revision, cmsgpack.pack(version))
  space:save()
end

-- True if the key has more. The oldest go first, so that a read `at` a revision never finds an earlier one's value.
function purge.go_on(space, key)
  local through = tonumber(redis.call("ZSCORE", space:key("purging"), key))
  if not through then return false end
  local revisions = space:revisions_of(key, through, AT_ONCE, "oldest first")
  for _, revision in ipairs(revisions) do
    tx.spend(30)
    erase(space, space:version(revision))
  end
  if #revisions == AT_ONCE then return true end
  space:unlist(key, through)
  redis.call("ZREM", space:key("purging"), key)
  return false
end

-- For the timer, in case the sidecar that began a purge has died.
function purge.resume(space)
  local key = redis.call("ZRANGE", space:key("purging"), 0, 0)[1]
  if not key then return end
  purge.go_on(space, key)
  tx.timer("history", space.name, tx.now)
end

return purge
