-- Keys in order, as of one revision.
-- Arguments: space, prefix, contains (part of the key), after (a key), limit, max_bytes, at (a position; else now)
-- Result:    {items, at, last (the key to go on after; nil at the end)}; {at = nil} means that keys are still expiring
local space = use("space")(args.space)
if args.at and not space:can_resume(args.at) then return space:gone() end
if not args.at and (space:expire_due() or math.huge) <= tx.now then return { items = {} } end
local at = args.at or space:position()

local from = args.after and "(" .. args.after or "[" .. args.prefix
local keys = use("candidates")(args.limit, space:key("keys"), from, "(" .. args.prefix .. "\255", "BYLEX")
local items, bytes, last, previous = {}, 0, nil, nil
for key, is_last in keys do
  local is_wanted = string.sub(key, 1, #args.prefix) == args.prefix and use("contains")(key, args.contains)
  local version = is_wanted and space:get_at(key, at.revision)
  if version then
    if #items == args.limit or bytes >= args.max_bytes then
      last = previous
      break
    end
    version.value = space:value(version)
    items[#items + 1], bytes = version, bytes + #version.value
  end
  previous, last = key, is_last and key or nil
end
-- Also on the last of several pages, since a watch goes on from there.
if (last or args.after) and at.revision > 0 then space:pin(at.revision) end
return { items = items, at = at, last = last }
