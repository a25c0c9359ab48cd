-- Go back to `redis` durability.
-- Result: whether this call did it
local journal = use("journal")
journal.state.reason = nil -- a migration that was given up is no longer wanted
if journal.state.phase == "none" or journal.state.phase == "off" then return false end
journal.stop()
return true
