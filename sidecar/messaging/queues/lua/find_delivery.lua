-- Arguments: id
-- Result:    the claim, if an ack could still complete it; else nil
local deliveries = use("deliveries")
local sub, pointer = deliveries.find(args.id)
return sub and deliveries.describe(sub, pointer)
