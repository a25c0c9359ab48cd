-- Announce, record and count that Redis has been rebuilt from the journal.
-- Result: {full, records}, unless another sidecar has done it
tx.clear_timer("rebuilt", "")
if not tx.meta.rebuilt then return nil end
local rebuilt = cjson.decode(tx.meta.rebuilt)
tx.set("rebuilt", nil)
tx.announce("sidecar.store.rebuilt", { subject = "redis" }, rebuilt)
tx.audit("store.rebuilt", rebuilt)
tx.hook("counted", "rebuilds", 1)
return rebuilt
