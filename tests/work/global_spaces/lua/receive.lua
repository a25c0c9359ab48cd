-- Arguments: region, message
use("global_messages").apply(args.message, { region = args.region })
return true
