-- Also serves the timer.
-- Arguments: names
-- Result:    the views of those that exist
local views = {}
for _, name in ipairs(args.names) do
  local budget = use("budget")(name)
  if budget then
    table.insert(views, budget:view())
    budget:advance()
  else
    tx.clear_timer("budget", name)
  end
end
return views
