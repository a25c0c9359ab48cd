-- Arguments: names, cursor
-- Result:    a page of `Tenant`, with the settings that are in force
local tenant = use("tenant")
return use("pages").of_list(args.names, args.cursor, function(name, add)
  local settings = { weight = tenant.setting(name, "weight"), max_cost = tenant.setting(name, "max_cost") }
  local view = { name = name, settings = cjson.encode(settings) }
  view.own = use("definitions").get("tenant", name)
  tx.hook("tenant_shown", view)
  add(view)
end)
