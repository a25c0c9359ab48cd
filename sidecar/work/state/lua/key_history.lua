-- A key's versions that are still kept, newest first.
-- Arguments: space, key, through (a revision; else the latest), limit, max_bytes
-- Result:    {changes, next (the revision to go on through; nil at the end), trimmed (whether the oldest that is
--            kept followed another), floor}
local space = use("space")(args.space)
space:get(args.key)

local oldest = space:version(space:revisions_of(args.key, space.head.revision, 1, "oldest first")[1])
local changes, bytes = {}, 0
local result = { changes = changes, trimmed = oldest ~= nil and oldest.previous ~= nil, floor = space.head.floor }
for i, revision in ipairs(space:revisions_of(args.key, args.through or space.head.revision, args.limit + 1)) do
  if i > args.limit or bytes >= args.max_bytes then
    result.next = revision
    break
  end
  changes[i] = space:change(space:version(revision))
  bytes = bytes + changes[i].size
end
return result
