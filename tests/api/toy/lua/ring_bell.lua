-- Have a bell ring later.
-- Arguments: name, after_ms
-- Result:    when, in Unix milliseconds
tx.timer("bell", args.name, tx.now + args.after_ms)
tx.audit("bell.set", { bell = args.name })
return tx.now + args.after_ms
