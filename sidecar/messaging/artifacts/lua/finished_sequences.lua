-- Arguments: cursor
-- Result:    a page of the sequences up to which the subscriptions are done
return use("subscriptions").page(args.cursor, function(name, add) add(use("queue").finished_through(name)) end)
