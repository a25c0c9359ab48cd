-- Expire keys and trim the history. Serves the timer, and whoever wants to know where the space stands.
-- Arguments: space
-- Result:    {head, floor, settings (JSON, if it has been given any), history_ms}
local space = use("space")(args.space)
tx.clear_timer("space", args.space)
local next_expiry = space:expire_due()
if next_expiry then tx.timer("space", args.space, next_expiry) end
space:trim()
return { head = space:position(), floor = space.head.floor, settings = space.settings, history_ms = space.history_ms }
