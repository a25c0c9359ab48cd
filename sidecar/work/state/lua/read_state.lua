-- Arguments: space, key, at (a revision)
-- Result:    {item (nil if the key has no value), head, now}
local space = use("space")(args.space)
if args.at and not space:can_resume({ revision = args.at }) then return space:gone() end

local version
if args.at then
  version = space:get_at(args.key, args.at)
else
  version = space:get(args.key)
end
if version then version.value = space:value(version) end
return { item = version, head = space:position(), now = tx.now }
