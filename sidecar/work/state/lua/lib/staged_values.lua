-- The values of an ack that has too many bytes for one script. Earlier scripts bring them, the ack's own only points
-- to them, and later ones move them to their spaces.
--   staged_values:ID   hash  slot -> JSON
--   staged_targets:ID  hash  slot -> {space, revision}, once the ack has taken effect
local ABANDONED_MS, RESUME_MS, BYTES_AT_ONCE, AT_ONCE = 120 * 1000, 1000, 512 * 1024, 100
local staged_values = {}

function staged_values.add(id, values)
  for _, value in ipairs(values) do
    redis.call("HSET", tx.key("staged_values", id), value[1], value[2])
  end
  tx.chore("staged_values", id, tx.now + ABANDONED_MS)
end

-- `staged` is {id, slot, size}.
function staged_values.has(staged)
  return redis.call("HEXISTS", tx.key("staged_values", staged.id), staged.slot) == 1
end

function staged_values.get(staged) return redis.call("HGET", tx.key("staged_values", staged.id), staged.slot) end

function staged_values.assign(staged, space, revision)
  redis.call("HSET", tx.key("staged_targets", staged.id), staged.slot, cmsgpack.pack({ space.name, revision }))
  tx.timer("staged_values", staged.id, tx.now + RESUME_MS)
end

local function move(id, slot)
  local target = redis.call("HGET", tx.key("staged_targets", id), slot)
  if not target then return 0 end
  target = cmsgpack.unpack(target)
  local space = use("space")(target[1])
  local version = space:version(target[2])
  if not (version and version.staged) then return 0 end -- it has been trimmed, purged or removed meanwhile
  redis.call("HSET", space:key("values"), version.revision, staged_values.get(version.staged))
  version.staged = nil
  redis.call("HSET", space:key("versions"), version.revision, cmsgpack.pack(version))
  return version.size
end

-- Move some to their spaces, or drop them if they have none. True if there are more.
function staged_values.place(id)
  local values, bytes = tx.key("staged_values", id), 0
  for i, slot in ipairs(redis.call("HKEYS", values)) do
    if i > AT_ONCE or bytes >= BYTES_AT_ONCE then return true end
    bytes = bytes + move(id, slot)
    redis.call("HDEL", values, slot)
  end
  redis.call("UNLINK", tx.key("staged_targets", id))
  tx.clear_timer("staged_values", id)
  return false
end

return staged_values
