-- Arguments: name (by default, every peer)
-- Result:    sentences
local warnings = {}
for _, name in ipairs(args.name and { args.name } or use("regions").peers()) do
  tx.hook("describe_region", name, warnings)
end
return warnings
