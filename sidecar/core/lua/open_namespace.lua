-- Open a new namespace, now that its streams exist.
-- Arguments: epoch
-- Result:    whether this call opened it
if tx.meta.epoch ~= args.epoch or tx.meta.state ~= "creating" then return false end
tx.set("state", "open")
tx.set("opened", tx.fence())
return true
