-- The claimant reports that the effect did not happen.
-- Arguments: name, token
-- Result:    whether that freed the key
return use("once")(args.name):release(args.token)
