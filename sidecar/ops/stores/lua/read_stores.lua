-- What Redis knows that bears on the forecasts. It writes nothing, since the doctor runs it.
-- Arguments: cursor
-- Result:    see `Reading`
local result = { now = tx.now, drops_oldest = use("when_full").dropping(), refusing = {} }
result.samples = redis.call("LRANGE", tx.key("store_samples"), 0, -1)
result.memory, result.max_memory = use("server").memory()
for _, store in ipairs({ "audit", "copies" }) do
  if tx.meta["full_" .. store] then table.insert(result.refusing, store) end
end
tx.hook("floor_holders", args.cursor, function(page)
  result.items, result.cursor = page.items, page.cursor
end)
return result
