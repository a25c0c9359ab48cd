-- Register a version, provided that it has been compared with every other of its major.
-- Arguments: name, type, version, digest, document, major (what its names start with), compared (a set of names)
-- Result:    {outcome = "created" | "kept", created_ms} | {outcome = "overtaken"}
local definitions = use("definitions")

local existing = definitions.get("schema", args.name)
if existing then
  local digest, created_ms = string.match(existing, "^(%S+) (%d+) ")
  if digest ~= args.digest then return tx.refuse("schema_exists") end
  return { outcome = "kept", created_ms = tonumber(created_ms) }
end
if tx.full then return tx.refuse("storage_full", tx.full) end

local from, to = "[" .. args.major, "(" .. args.major .. "\255"
for _, name in ipairs(redis.call("ZRANGE", tx.key("names", "schema"), from, to, "BYLEX")) do
  if not args.compared[name] then
    tx.no_receipt()
    return { outcome = "overtaken" }
  end
end

definitions.put("schema", args.name, args.digest .. " " .. tx.text(tx.now) .. " " .. args.document)
tx.audit("schema.registered", { type = args.type, version = args.version, digest = args.digest })
return { outcome = "created", created_ms = tx.now }
