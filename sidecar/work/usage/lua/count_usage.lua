-- Add what calls of no work, run or tenant have used.
-- Arguments: rows = {{provider, model, usage}, ...}, serial (the same in a repeat), keep_ms
-- Result:    false for a repeat
--   usage_serial:INSTANCE  string  the last `serial` of a sidecar
local usage, key = use("usage"), tx.key("usage_serial", tx.instance)
if tonumber(redis.call("GET", key)) == args.serial then return false end

redis.call("SET", key, args.serial, "PX", usage.DAY_MS)
for _, row in ipairs(args.rows) do
  usage.add({ provider = row[1], model = row[2] }, row[3], tx.now, args.keep_ms)
  usage.measure(row[1], row[3])
end
return true
