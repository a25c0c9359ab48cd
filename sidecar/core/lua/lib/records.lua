-- Texts, by kind and name, that are copied to JetStream so that they outlast Redis.
--   records:KIND  hash    name -> text
--   names:KIND    sorted  the same names, for listing
--   record_kinds  set     the kinds
--   uncopied      set     "<kind>\n<name>" of each whose copy is out of date
-- The meta hash has `comparing`, a fence, while all copies are yet to be compared with their records.
local COPY_MS = 200
local records = {}

function records.get(kind, name) return redis.call("HGET", tx.key("records", kind), name) or nil end

function records.mark_uncopied(kind, name)
  redis.call("SADD", tx.key("uncopied"), kind .. "\n" .. name)
  tx.chore("copies", "", tx.now + COPY_MS)
end

-- Either backend may have lost writes, so a copy may be out of date without being marked.
function records.compare_copies()
  tx.set("comparing", tx.fence())
  tx.chore("compare_copies", "", tx.now + COPY_MS)
end

function records.put(kind, name, text)
  redis.call("HSET", tx.key("records", kind), name, text)
  redis.call("ZADD", tx.key("names", kind), 0, name)
  redis.call("SADD", tx.key("record_kinds"), kind)
  records.mark_uncopied(kind, name)
end

function records.remove(kind, name)
  redis.call("ZREM", tx.key("names", kind), name)
  if redis.call("HDEL", tx.key("records", kind), name) == 1 then records.mark_uncopied(kind, name) end
end

return records
