-- Go on ending a deleted subscription's deliveries. Serves the timer.
-- Arguments: deleted (see `orphans`)
-- Result:    whether there are more
return use("orphans").cancel(args.deleted)
