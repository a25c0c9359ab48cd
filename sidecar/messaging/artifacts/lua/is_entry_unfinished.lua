-- Arguments: sequence (of an admitted entry), cursor
-- Result:    a page of the subscriptions whose queue has it, or whose back-fill has yet to reach it
local subscriptions = use("subscriptions")
return subscriptions.page(args.cursor, function(name, add)
  local is_queued = redis.call("ZSCORE", tx.key("unsettled", name), args.sequence)
  if is_queued or (subscriptions.backfill_cursor(name) or math.huge) < args.sequence then add(name) end
end)
