-- Put back a format and features that the log's label has, and that Redis has lost.
-- Arguments: epoch, format, features
if tx.meta.epoch == args.epoch then use("level").raise(args.format, args.features) end
return true
