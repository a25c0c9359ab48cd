-- Arguments: names
-- Result:    the status of those that exist
local found = {}
for _, name in ipairs(args.names) do
  local sub = use("subscriptions").get(name)
  if sub then table.insert(found, use("status")(sub)) end
end
return found
