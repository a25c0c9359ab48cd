-- The output under an id that no run has is erased.
-- Arguments: id
tx.hook("output_id_erased", args.id)
return redis.call("DEL", tx.key("output_of", use("output_feeds").path_of_id(args.id))) == 1
