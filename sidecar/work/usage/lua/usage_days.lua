-- Arguments: first, last
-- Result:    the days between them that may have usage
local days = redis.call("ZRANGE", tx.key("usage_days"), args.first, args.last, "BYSCORE")
for i, day in ipairs(days) do
  days[i] = tonumber(day)
end
return days
