-- Arguments: first, trusted (the stretch of the log that pointers may still point into)
-- Result:    {subscriptions, pointers (outside that stretch)}
local names, outside = use("subscriptions").names(), 0
for _, name in ipairs(names) do
  local unsettled = tx.key("unsettled", name)
  outside = outside + redis.call("ZCARD", unsettled) - redis.call("ZCOUNT", unsettled, args.first, args.trusted)
end
return { subscriptions = #names, pointers = outside }
