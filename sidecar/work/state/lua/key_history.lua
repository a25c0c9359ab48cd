-- A key's versions that are still kept, newest first.
-- Arguments: space, key, through (a revision; else the latest), limit, max_bytes
-- Result:    {changes, next (the revision to go on through; nil at the end)}
local space = use("space")(args.space)
space:get(args.key)

local changes, bytes = {}, 0
for i, revision in ipairs(space:revisions_of(args.key, args.through or space.head.revision, args.limit + 1)) do
  if i > args.limit or bytes >= args.max_bytes then return { changes = changes, next = revision } end
  changes[i] = space:change(space:version(revision))
  bytes = bytes + changes[i].size
end
return { changes = changes }
