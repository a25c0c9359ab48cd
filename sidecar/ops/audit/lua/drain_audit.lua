-- Drop the audit items that the stream has, and hand out the next block's worth.
-- Arguments: head (where the chain ends now, if the caller has news), known (the head that the caller started from),
--            appended (true if the caller has just written it)
-- Result:    {head, lines, count, last_id, fence}, or nil when the caller is done and the timer has been set as needed
local BLOCK_BYTES, BLOCK_ITEMS, BLOCK_MS = 256 * 1024, 2000, 400
local PAGE_ITEMS = 8 -- ten large items fill a block, however many wait
local SEGMENT_BLOCKS = 16 -- of the index
local waiting, stored_head = tx.key("audit"), tx.key("audit_head")

local packed_head = redis.call("GET", stored_head)
local head = packed_head and cmsgpack.unpack(packed_head) or nil
local adopted_id -- the last item in the stream, if that is news
if args.head then
  tx.raise_fence(args.head.last_id)
  -- A slow caller must not take the head back: verification holds the stream against it.
  local position = head and head.position or 0
  if position == args.known.position and (head and head.last_seq or 0) == args.known.last_seq then
    if args.head.last_id > math.max(head and head.last_id or 0, tx.number("opened")) then
      adopted_id = args.head.last_id
    end
    head = args.head
    if head.position < position then tx.set("audit_cut", tx.fence()) end -- NATS has lost blocks
    redis.call("SET", stored_head, cmsgpack.pack(head))
    if math.floor(head.position / SEGMENT_BLOCKS) ~= math.floor(position / SEGMENT_BLOCKS) then
      tx.chore("audit_index", "", tx.now)
    end
  end
  if args.appended then tx.signal("audited", true, tx.topic("audit")) end
end

-- An ack is on record only once its emits are in the log: recovery skips what is on record.
local function is_settled(item)
  for _, id in ipairs(item.after) do
    if use("outbox").has(id) then return false end
  end
  return true
end

local length, page = redis.call("LLEN", waiting), nil
local done, lines, count, bytes, last_id = 0, {}, 0, 0, nil
local dropped = {}
for index = 0, math.min(length, BLOCK_ITEMS) - 1 do
  if index % PAGE_ITEMS == 0 then page = redis.call("LRANGE", waiting, index, index + PAGE_ITEMS - 1) end
  local item = cmsgpack.unpack(page[index % PAGE_ITEMS + 1])
  if head and item.id <= head.last_id then
    done = done + 1
    dropped[done] = item
  elseif bytes < BLOCK_BYTES and is_settled(item) then
    lines[#lines + 1], count, bytes, last_id = item.lines, count + item.count, bytes + #item.lines, item.id
  else
    break
  end
end
if done > 0 then redis.call("LTRIM", waiting, done, -1) end

-- The stream ends in an item that this Redis does not have, so it has lost writes.
if adopted_id and done < BLOCK_ITEMS and (done == 0 or dropped[done].id ~= adopted_id) then
  use("terms").lost(adopted_id, "audit")
  -- What it has recorded since is not in the stream, even if an old primary or a faster clock took higher ids.
  for _, item in ipairs(dropped) do
    if item.id > tx.number("term_found") then
      item.id = tx.fence()
      redis.call("RPUSH", waiting, cmsgpack.pack(item))
      length = length + 1
    end
  end
end
if tx.meta.full_audit and (args.appended or done == length) then tx.set("full_audit", nil) end

-- Straight after a block, only a full one is worth another.
if count > 0 and (not args.appended or bytes >= BLOCK_BYTES) then
  local fence = math.max(tx.now * 1000, tx.number("fence"))
  return { head = head, lines = table.concat(lines, "\n"), count = count, last_id = last_id, fence = fence }
end
tx.clear_timer("audit", "")
if length > done then tx.chore("audit", "", tx.now + (length >= BLOCK_ITEMS and done > 0 and 0 or BLOCK_MS)) end
