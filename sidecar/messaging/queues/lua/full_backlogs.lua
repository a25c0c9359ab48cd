-- Arguments: names
-- Result:    those whose backlog has reached their `max_backlog`
local full = {}
for _, name in ipairs(args.names) do
  local sub = use("subscriptions").get(name)
  if sub and use("queue").backlog(name) >= (sub.rules.max_backlog or math.huge) then table.insert(full, name) end
end
return full
