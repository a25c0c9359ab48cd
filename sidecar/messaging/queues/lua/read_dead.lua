-- Arguments: id
-- Result:    a list of that dead letter, or an empty one
return use("dead").read({ args.id }, 1)
