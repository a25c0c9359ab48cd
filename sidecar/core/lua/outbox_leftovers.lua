-- A page of the outbox, oldest first. An empty page ends the pass, and sets the timer if younger items remain.
-- Arguments: age_ms or through for a first page; after (an id) and through (from the first page) for the others
-- Result:    {items = {{id, entries}, ...}, through}
local PAGE_ITEMS, PAGE_BYTES, SWEEP_MS = 64, 512 * 1024, 2000

-- Ids are fences, and tell no age while those are ahead of the clock. To relay a young item twice does no harm.
local function last_old_id()
  local fence = tx.number("fence")
  if args.age_ms == 0 or fence > (tx.now + args.age_ms) * 1000 then return fence end
  return (tx.now - args.age_ms) * 1000
end

local through = args.through or last_old_id()
local order = tx.key("outbox_order")

local items, bytes = {}, 0
for i, id in ipairs(redis.call("ZRANGE", order, "(" .. (args.after or 0), through, "BYSCORE", "LIMIT", 0, PAGE_ITEMS)) do
  local entries, size = use("outbox").get(id)
  items[i], bytes = { id = id, entries = entries }, bytes + size
  if bytes >= PAGE_BYTES then break end
end

if #items == 0 then
  tx.clear_timer("outbox", "")
  if redis.call("EXISTS", order) == 1 then tx.chore("outbox", "", tx.now + SWEEP_MS) end
end
return { items = items, through = through }
