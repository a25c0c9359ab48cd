-- Go back to `redis` durability.
-- Result: whether this call did it
local journal = use("journal")
if journal.state.phase == "none" or journal.state.phase == "off" then return false end
journal.stop()
tx.audit("namespace.durability", { durability = "redis" })
return true
