-- Go through the namespace's keys for what has no index: receipts, `once` records, and work that has steps.
-- Arguments: id, cursor ({scan, keys (found, and yet to be looked at)})
-- Result:    {cursor, works}
local AT_ONCE, RECEIPT_MS = 300, 15 * 60 * 1000
local erasure, works = use("erasure").in_force(args.id), {}
if not erasure then return { cursor = false } end
local prefix, visit = tx.key(""), {}

function visit.work(_, id) table.insert(works, id) end

function visit.receipt(key)
  local packed = redis.call("GET", key)
  if not packed then return end
  local receipt = cmsgpack.unpack(packed)
  tx.spend(#packed / 50)
  local heads = { receipt.concerns }
  for _, claim in ipairs(type(receipt.value) == "table" and receipt.value or {}) do
    heads[#heads + 1] = type(claim) == "table" and claim.head or nil
  end
  for _, head in ipairs(heads) do
    local owner = cjson.decode(head)
    owner.at = tx.now + redis.call("PTTL", key) - RECEIPT_MS
    if erasure:covers(owner) then
      redis.call("DEL", key)
      return erasure:count("receipts")
    end
  end
end

function visit.once(key)
  local cause, claimed_at, is_erased = unpack(redis.call("HMGET", key, "cause", "claimed_at", "is_erased"))
  local owner = cause and not is_erased and cmsgpack.unpack(cause)
  if not owner then return end
  owner.at = tonumber(claimed_at)
  if not erasure:covers(owner) then return end
  redis.call("HSET", key, "is_erased", 1)
  redis.call("HDEL", key, "result")
  erasure:count("once")
end

local at = args.cursor or { scan = "0", keys = {} }
if not at.keys[1] then
  at.scan, at.keys = unpack(redis.call("SCAN", at.scan, "MATCH", prefix .. "*", "COUNT", AT_ONCE))
end
repeat
  local key = table.remove(at.keys)
  local kind, name = string.match(string.sub(key or "", #prefix + 1), "^(%a+):(.*)")
  if kind and visit[kind] then visit[kind](key, name) end
until not (at.keys[1] and tx.has_time())
return { cursor = (at.scan ~= "0" or at.keys[1]) and at or false, works = works }
