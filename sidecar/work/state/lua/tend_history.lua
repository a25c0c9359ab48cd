-- Serves the timer `history`. It is not `space`, which a sidecar of format 1 would clear with this work undone.
-- Arguments: space
local space = use("space")(args.space)
tx.clear_timer("history", args.space)
use("purge").resume(space)
space:trim()
if space:is_empty() then space:save() end
return true
