-- Spaces with no keys and no history. Only their last position is kept, so that no revision is given out twice.
--   empty_spaces        sorted  names by their last revision
--   empty_space_stamps  hash    name -> that revision's stamp
-- Beyond MOST, the lowest make way for the meta field `spaces_begin_at`, where every space that is not known begins.
local MOST, RECHECK_MS = 10000, 3600 * 1000
local revisions, stamps = tx.key("empty_spaces"), tx.key("empty_space_stamps")
local empty_spaces = {}

function empty_spaces.head_at(revision, stamp)
  return { revision = revision, stamp = stamp, floor = revision, floor_stamp = stamp, trimmed = revision, bytes = 0 }
end

function empty_spaces.head_of(name)
  local revision = tonumber(redis.call("ZSCORE", revisions, name))
  if not revision then return empty_spaces.head_at(tx.number("spaces_begin_at"), 0) end
  return empty_spaces.head_at(revision, tonumber(redis.call("HGET", stamps, name)))
end

function empty_spaces.remove(name)
  if redis.call("ZREM", revisions, name) == 1 then redis.call("HDEL", stamps, name) end
end

-- Takes the place of the space's head. False while a sidecar is present that would then count from 1 again.
function empty_spaces.add(space)
  local name, head = space.name, space.head
  redis.call("ZREM", tx.key("written_spaces"), name)
  head.is_listed = nil
  if use("has_older_sidecar")() then
    tx.timer("history", name, tx.now + RECHECK_MS)
    return false
  end
  redis.call("DEL", space:key("space"))
  if redis.call("ZADD", revisions, "GT", "CH", head.revision, name) == 1 then
    redis.call("HSET", stamps, name, head.stamp)
  end
  if redis.call("ZCARD", revisions) > MOST then
    local lowest = redis.call("ZPOPMIN", revisions)
    redis.call("HDEL", stamps, lowest[1])
    tx.set("spaces_begin_at", math.max(tx.number("spaces_begin_at"), lowest[2] + 1))
  end
  return true
end

return empty_spaces
