-- Arguments: right, resource
tx.audit("access.denied", args)
tx.hook("counted", "calls_forbidden", 1, args.right)
return true
