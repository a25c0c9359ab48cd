-- Arguments: id
-- Result:    see `Signing`; nil if no link of the run is good
return use("links").get(args.id)
