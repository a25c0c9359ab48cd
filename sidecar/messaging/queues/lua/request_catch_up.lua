-- The log may have entries that nobody admitted: have one sidecar look, once those on their way have arrived.
local SETTLE_MS = 100
tx.set("catch_up_wanted", tx.fence())
tx.chore("catch_up", "", tx.now + SETTLE_MS)
return true
