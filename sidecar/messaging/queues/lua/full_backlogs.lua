-- Arguments: names, cursor
-- Result:    a page of those whose backlog has reached their `max_backlog`
return use("pages").of_list(args.names, args.cursor, function(name, add)
  local sub = use("subscriptions").get(name)
  if sub and use("queue").backlog(name) >= (sub.rules.max_backlog or math.huge) then add(name) end
end)
