-- Succeeds if new work may be accepted. A Redis that is out of memory does not run it at all.
local full = tx.meta.full_audit or tx.meta.full_copies
if full then return tx.refuse("storage_full", full) end
return true
