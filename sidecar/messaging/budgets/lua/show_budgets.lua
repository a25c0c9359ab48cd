-- Also serves the timer.
-- Arguments: names, cursor
-- Result:    a page of the views of those that exist
return use("pages").of_list(args.names, args.cursor, function(name, add)
  local budget = use("budget")(name)
  if not budget then return tx.clear_timer("budget", name) end
  add(budget:view())
  budget:advance()
end)
