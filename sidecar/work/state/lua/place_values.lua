-- Also serves the timer.
-- Arguments: id
-- Result:    whether there are more
tx.spend(5000)
return use("staged_values").place(args.id)
