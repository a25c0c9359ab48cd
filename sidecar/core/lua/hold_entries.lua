-- Store entries for a later script to release.
-- Arguments: entries
-- Result:    their id in the outbox
return use("outbox").hold(args.entries)
