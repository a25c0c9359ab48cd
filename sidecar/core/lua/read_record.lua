-- Arguments: kind, name
-- Result:    the record's text, or nil
return use("records").get(args.kind, args.name)
