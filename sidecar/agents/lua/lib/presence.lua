-- The sidecars that have ticked lately.
--   instances        hash    id -> the record; see `Instance`
--   instances_until  sorted  ids by when they count as gone
local AT_ONCE = 100
local records, deadlines = tx.key("instances"), tx.key("instances_until")
local presence = {}

function presence.remove(id)
  redis.call("HDEL", records, id)
  redis.call("ZREM", deadlines, id)
end

function presence.renew(report)
  report.id, report.agent, report.seen_at = tx.instance, tx.agent, tx.now
  redis.call("HSET", records, tx.instance, cmsgpack.pack(report))
  redis.call("ZADD", deadlines, tx.now + report.ttl_ms, tx.instance)
  for _, id in ipairs(redis.call("ZRANGE", deadlines, "-inf", tx.now, "BYSCORE", "LIMIT", 0, AT_ONCE)) do
    presence.remove(id)
  end
end

function presence.alive()
  local found = redis.call("ZRANGE", deadlines, "(" .. tx.text(tx.now), "+inf", "BYSCORE")
  for i, id in ipairs(found) do
    found[i] = cmsgpack.unpack(redis.call("HGET", records, id))
  end
  return found
end

return presence
