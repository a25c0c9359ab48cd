-- Arguments: names, cursor
-- Result:    a page of `Tenant`, with the settings that are in force
local tenant = use("tenant")
return use("pages").of_list(args.names, args.cursor, function(name, add)
  local settings = { weight = tenant.setting(name, "weight") }
  add({ name = name, settings = cjson.encode(settings), is_defined = use("definitions").get("tenant", name) ~= nil })
end)
