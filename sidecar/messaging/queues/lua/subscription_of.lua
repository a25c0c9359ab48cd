-- Arguments: id (of a delivery)
-- Result:    its subscription, also once it is acked, since a repeated ack can take the next delivery; else nil
local sub, _, settled = use("deliveries").find(args.id)
return sub and sub.name or settled and settled.reply and settled.reply.subscription or nil
