-- Expire keys and trim the history. Serves the timer, and whoever wants to know where the space stands.
-- Arguments: space, with_sharing
-- Result:    {head, floor, settings (JSON, if it has been given any), history_ms, sharing}
local space = use("space")(args.space)
tx.clear_timer("space", args.space)
local next_expiry = space:expire_due()
if next_expiry then tx.timer("space", args.space, next_expiry) end
space:trim()
local standing = { head = space:position(), floor = space.head.floor }
standing.settings, standing.history_ms = space.settings, space.history_ms
if args.with_sharing then tx.hook("describe_space", space, standing) end
return standing
