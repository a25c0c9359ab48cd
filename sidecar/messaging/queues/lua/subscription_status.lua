-- Arguments: names, cursor
-- Result:    a page of the status of those that exist
return use("pages").of_list(args.names, args.cursor, function(name, add)
  local sub = use("subscriptions").get(name)
  if sub then add(use("status")(sub)) end
end)
