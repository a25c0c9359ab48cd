-- Arguments: name (of one tenant), or after and limit (for the first tenants of each subscription); cursor
-- Result:    a page of {tenant, backlog, in_flight}, one for each subscription in which it has work
local loads = use("loads")
return use("subscriptions").page(args.cursor, function(name, add)
  for _, tenant in ipairs(args.name and { args.name } or loads.tenants_after(name, args.after, args.limit)) do
    local load = loads.of(name, tenant)
    if load.backlog + load.in_flight > 0 then add({ tenant, load.backlog, load.in_flight }) end
  end
end)
