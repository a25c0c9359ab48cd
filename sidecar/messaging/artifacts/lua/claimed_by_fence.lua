-- Arguments: fence (as text)
-- Result:    the id of the delivery with this fence, if it is claimed at this moment
local id = redis.call("ZRANGE", tx.key("claims"), args.fence, args.fence, "BYSCORE")[1]
if not id then return nil end
local sub, pointer = use("deliveries").find(id)
local claim = sub and pointer.claim
if claim and claim.state == "claimed" and math.min(claim.expires_at, claim.held_until or math.huge) > tx.now then
  return id
end
