-- Arguments: day, tenant (only its rows) or start (the rows from this tenant on), cursor
-- Result:    a page of {name, usage}
local AT_ONCE = 400
local from = args.cursor and "(" .. args.cursor or "[" .. (args.tenant or args.start) .. "\n"
local to = args.tenant and "(" .. args.tenant .. "\v" or "+"
local names = redis.call("ZRANGE", tx.key("usage_rows", args.day), from, to, "BYLEX", "LIMIT", 0, AT_ONCE)

local items = {}
for _, name in ipairs(names) do
  local usage = use("usage").read(tx.key("usage", args.day), name)
  if usage then items[#items + 1] = { name, usage } end
end
tx.spend(#names * 10)
return { items = items, cursor = names[AT_ONCE] }
