-- Pointers that were next in their queue while their run or tenant was capped. Such a one is neither ready, delayed nor
-- claimed, and keeps its place in an order. Its `capped_by` is the last cap that held it, which may no longer do so.
--   capped:NAME    sorted  sequences
--   capped_by:CAP  sorted  "<sequence> <subscription>", by sequence
local AT_ONCE = 200
local capped = {}

local function member(sub, pointer) return tx.text(pointer.sequence) .. " " .. sub.name end

function capped.add(sub, pointer, cap)
  pointer.capped_by = cap
  use("queue").save(sub.name, pointer)
  redis.call("ZADD", tx.key("capped", sub.name), pointer.sequence, pointer.sequence)
  redis.call("ZADD", tx.key("capped_by", cap), pointer.sequence, member(sub, pointer))
end

function capped.has(name, sequence) return redis.call("ZSCORE", tx.key("capped", name), sequence) ~= false end

function capped.remove(sub, pointer)
  redis.call("ZREM", tx.key("capped", sub.name), pointer.sequence)
  redis.call("ZREM", tx.key("capped_by", pointer.capped_by), member(sub, pointer))
end

-- Offer the oldest of what a cap holds, and `visit` each. True once nothing is left.
function capped.offer_some(cap, visit)
  local key, queue = tx.key("capped_by", cap), use("queue")
  for _, it in tx.in_time(redis.call("ZRANGE", key, 0, AT_ONCE - 1)) do
    local sequence, name = string.match(it, "^(%d+) (.*)")
    local pointer = capped.has(name, sequence) and queue.load(name, sequence)
    redis.call("ZREM", key, it) -- its subscription may have been deleted
    if pointer and pointer.capped_by == cap then
      queue.offer(use("subscriptions").get(name), pointer)
      visit(pointer)
    end
  end
  return redis.call("EXISTS", key) == 0
end

return capped
