-- Arguments: sequence (of an admitted entry)
-- Result:    whether a queue has it, or a back-fill has yet to reach it
local subscriptions = use("subscriptions")
for _, name in ipairs(subscriptions.names()) do
  if redis.call("ZSCORE", tx.key("unsettled", name), args.sequence) then return true end
  if (subscriptions.backfill_cursor(name) or math.huge) < args.sequence then return true end
end
return false
