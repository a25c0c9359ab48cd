-- Arguments: name, token
-- Result:    whether the token still held it
return use("lease")(args.name):release(args.token)
