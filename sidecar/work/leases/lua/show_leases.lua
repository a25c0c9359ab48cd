-- Arguments: name; or after (a name) and limit, for a page of those in use. at_most (holders and waiters of each)
-- Result:    {views, last (the name to go on after, if there may be more)}
local names = args.name and { args.name }
  or redis.call("ZRANGE", tx.key("leases"), "(" .. args.after, "+", "BYLEX", "LIMIT", 0, args.limit + 1)
local has_more = args.limit and #names > args.limit
if has_more then table.remove(names) end

local views, covered = {}, 0
for index, name in tx.in_time(names) do
  local lease = use("lease")(name)
  local view = lease:view(args.at_most)
  lease:advance()
  if args.name or not lease:is_idle() then table.insert(views, view) end
  covered = index
end
return { views = views, last = (has_more or covered < #names) and names[covered] or nil }
