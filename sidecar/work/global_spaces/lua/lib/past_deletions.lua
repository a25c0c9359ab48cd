-- When a global space's keys were deleted, kept after their tombstones have gone. The horizon waits for no region
-- that is retired or has yet to join, so such a one may still bring a write that is older than a deletion.
--   global_deleted:NAME  sorted  a hash of each key, by the time of its deletion
-- The sharing record's `last_deleted` is the highest of those times.
local MOST = 10000
local deletions = {}

-- A purge must leave no key's name.
local function member(key) return string.sub(redis.sha1hex(key.name), 1, 20) end

function deletions.note(key, time)
  local record, set = key.sharing.record, key.sharing:key("deleted")
  record.last_deleted = math.max(record.last_deleted or 0, time)
  redis.call("ZADD", set, "GT", time, member(key))
  redis.call("ZREMRANGEBYRANK", set, 0, -MOST - 1)
end

-- The time of the key's deletion, if that is later than `time`. Changes that came in time need no look.
function deletions.after(key, time)
  if time >= (key.sharing.record.last_deleted or 0) then return nil end
  local deleted = tonumber(redis.call("ZSCORE", key.sharing:key("deleted"), member(key))) or 0
  return deleted > time and deleted or nil
end

function deletions.drop_through(sharing, time) redis.call("ZREMRANGEBYSCORE", sharing:key("deleted"), "-inf", time) end

return deletions
