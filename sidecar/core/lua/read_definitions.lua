-- Arguments: kind
-- Result:    {version, records = {{name, text}, ...}}
local flat, found = redis.call("HGETALL", tx.key("records", args.kind)), {}
for i = 1, #flat, 2 do
  found[#found + 1] = { flat[i], flat[i + 1] }
end
return { version = use("definitions").version(args.kind), records = found }
