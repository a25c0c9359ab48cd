-- Close the namespace for every sidecar, because the log has lost events that were admitted.
-- Arguments: opened (as it was when the loss was seen, so that a recovery since is not undone)
-- Result:    whether this call closed it
if tx.meta.state ~= "open" or tx.meta.opened ~= args.opened then return false end
tx.set("state", "cut")
return true
