-- Close the namespace to every other script, taking over from any recovery that was interrupted.
-- Arguments: token, plan, epoch, format, features, opened (as it was when the plan was made)
-- Result:    the epoch that counts
if tx.meta.opened ~= args.opened then return use("recovery").superseded() end
-- The recovery that is overtaken may still label the log, so both must use the same epoch.
if tx.meta.state ~= "recovering" then tx.set("epoch", args.epoch) end
tx.hook("recovery_began")
tx.set("state", "recovering")
tx.set("recovery_token", args.token)
tx.set("recovery_plan", args.plan)
use("level").raise(args.format, args.features)
return tx.meta.epoch
