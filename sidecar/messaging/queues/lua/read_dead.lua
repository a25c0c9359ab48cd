-- Arguments: ids, max_bytes
-- Result:    the first of those dead letters that exist; none only if none does
return use("dead").read(args.ids, args.max_bytes)
