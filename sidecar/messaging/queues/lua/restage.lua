-- Go on staging a subscription's pointers for its new layout. Also serves the timer.
-- Arguments: name
-- Result:    whether there are more
return use("restaging").resume(args.name)
