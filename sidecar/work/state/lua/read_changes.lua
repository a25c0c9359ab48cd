-- Changes in order.
-- Arguments: space, after (a position), prefix, limit, max_bytes, is_own (the position is one that this sidecar saw)
-- Result:    {changes, through (a position), head}; without `through`, the history does not go on from there
local LOOK_AT_MOST = 1000
local space = use("space")(args.space)
-- A watch from 0 means one from the beginning, also for a space that began higher; see `empty_spaces`.
if args.after.revision == 0 and space.head.floor_stamp == 0 and not args.is_own then
  args.after = { revision = space.head.floor }
end
if not space:can_resume(args.after) then
  if args.is_own then space:disown_if_lost(args.after) end
  return { changes = {}, head = space:position(), floor = space.head.floor }
end

local changes, bytes, through = {}, 0, space:position()
local revision = args.after.revision
for _ = 1, LOOK_AT_MOST do
  revision = use("skips").next_revision(space.head, revision)
  if revision > space.head.revision then break end
  local version = space:version(revision)
  through = { revision = revision, stamp = version.stamp }
  if string.sub(version.key, 1, #args.prefix) == args.prefix then
    changes[#changes + 1], bytes = space:change(version), bytes + version.size
    if #changes == args.limit or bytes >= args.max_bytes then break end
  end
end
return { changes = changes, through = through, head = space:position(), floor = space.head.floor }
