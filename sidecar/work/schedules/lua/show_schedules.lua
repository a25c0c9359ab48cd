-- Arguments: names, cursor
-- Result:    a page of those that exist
return use("pages").of_list(args.names, args.cursor, function(name, add)
  local schedule = use("schedule").get(name)
  if schedule then add(schedule:view()) end
end)
