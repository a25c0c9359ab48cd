-- What the audit stream cannot tell about a run: which records it lacks yet, and since when it lacks no others.
-- Arguments: run, quoted (its name as the sidecar writes it in JSON, which may differ from cjson's)
-- Result:    see `_Pending`; nil if too many records are waiting, or a recovery's is among them
local MOST_ITEMS, MOST_BYTES, PAGE_ITEMS = 2000, 2 * 1024 * 1024, 8
local waiting = tx.key("audit")
local length = redis.call("LLEN", waiting)
if length > MOST_ITEMS then return nil end

local ours, theirs = '"run":' .. cjson.encode(args.run), '"run":' .. args.quoted
local items, bytes, published = {}, 0, nil
for first = 0, length - 1, PAGE_ITEMS do
  for _, packed in ipairs(redis.call("LRANGE", waiting, first, first + PAGE_ITEMS - 1)) do
    bytes = bytes + #packed
    tx.spend(5 + #packed / 200)
    if bytes > MOST_BYTES or string.find(packed, '"namespace.recovered"', 1, true) then return nil end
    if string.find(packed, ours, 1, true) or (theirs ~= ours and string.find(packed, theirs, 1, true)) then
      table.insert(items, { lines = cmsgpack.unpack(packed).lines, published = published })
    end
    local at = string.find(packed, '"action":"event.published"', 1, true)
    published = at and tonumber(string.match(packed, '"sequence":(%d+)', at)) or published
  end
end

local head = redis.call("GET", tx.key("audit_head"))
return {
  items = items,
  watermark = tx.number("watermark"),
  position = head and cmsgpack.unpack(head).position or 0,
  whole_after = math.max(tx.number("opened"), tx.number("audit_cut"), use("terms").last_loss()),
}
