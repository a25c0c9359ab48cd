-- The sidecars that have ticked lately.
--   instances        hash    id -> the record; see `Instance`
--   instances_until  sorted  ids by when they count as gone
--   standbys         set     the ids that stand by for timers in a large fleet
local AT_ONCE, SMALL_FLEET, STANDBYS = 100, 8, 3
local records, deadlines, standbys = tx.key("instances"), tx.key("instances_until"), tx.key("standbys")
local presence = {}

function presence.remove(id)
  redis.call("HDEL", records, id)
  redis.call("ZREM", deadlines, id)
  redis.call("SREM", standbys, id)
end

function presence.renew(report)
  report.id, report.agent, report.seen_at = tx.instance, tx.agent, tx.now
  -- Each feature comes with the commands that it adds, and is stored with those that this Redis user lacks.
  for feature, commands in pairs(report.features) do
    report.features[feature] = use("server").forbidden(commands)
  end
  redis.call("HSET", records, tx.instance, cmsgpack.pack(report))
  redis.call("ZADD", deadlines, tx.now + report.ttl_ms, tx.instance)
  for _, id in ipairs(redis.call("ZRANGE", deadlines, "-inf", tx.now, "BYSCORE", "LIMIT", 0, AT_ONCE)) do
    presence.remove(id)
  end
end

-- {whether the fleet is large, whether this sidecar stands by}. A small fleet ticks too seldom to rely on a few.
function presence.standing()
  if redis.call("ZCARD", deadlines) <= SMALL_FLEET then return { false, true } end
  if redis.call("SCARD", standbys) < STANDBYS then redis.call("SADD", standbys, tx.instance) end
  return { true, redis.call("SISMEMBER", standbys, tx.instance) == 1 }
end

function presence.alive()
  local found = redis.call("ZRANGE", deadlines, "(" .. tx.text(tx.now), "+inf", "BYSCORE")
  for i, id in ipairs(found) do
    found[i] = cmsgpack.unpack(redis.call("HGET", records, id))
  end
  return found
end

return presence
