-- Arguments: name (of one tenant), or after and limit (for the first tenants of each subscription); cursor
-- Result:    a page of {tenant, backlog, in_flight}, one for each subscription in which it has work; also one with
--            zeros for each that another feature knows
local loads = use("loads")
local page = use("subscriptions").page(args.cursor, function(name, add)
  for _, tenant in ipairs(args.name and { args.name } or loads.tenants_after(name, args.after, args.limit)) do
    local load = loads.of(name, tenant)
    if load.backlog + load.in_flight > 0 then add({ tenant, load.backlog, load.in_flight }) end
  end
end)
if not (args.name or args.cursor) then
  tx.hook("tenants_sought", args.after, args.limit, function(tenant) table.insert(page.items, { tenant, 0, 0 }) end)
end
return page
