-- Close the namespace to every other script, taking over from any recovery that was interrupted.
-- Arguments: token, plan, epoch, format, opened (as it was when the plan was made)
if tx.meta.opened ~= args.opened then return use("recovery").superseded() end
tx.set("state", "recovering")
tx.set("recovery_token", args.token)
tx.set("recovery_plan", args.plan)
tx.set("epoch", args.epoch)
tx.set("format", args.format)
return true
