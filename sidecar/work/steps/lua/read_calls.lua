-- A work's calls, in the order in which they ended.
-- Arguments: work, cursor (a serial)
-- Result:    see `_CallPage`
local calls = use("calls").find(use("work").get(args.work))
if not calls then return { items = {} } end

local items, serial = {}, args.cursor or 0
while serial < calls.summary.count do
  serial = serial + 1
  local entry = calls:get(serial)
  entry.blobs = nil
  table.insert(items, entry)
  if not tx.has_time() then break end
end
if serial < calls.summary.count then return { items = items, cursor = serial } end
return { items = items, misses = calls:get("misses") }
