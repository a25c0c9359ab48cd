-- Claimed deliveries, oldest first.
-- Arguments: after (a fence), limit, subscription, run
-- Result:    {claims, cursor}; the cursor is nil at the end, and may be set on a short page
local deliveries = use("deliveries")
local LOOK_AT_MOST = 1000
local ids =
  redis.call("ZRANGE", tx.key("claims"), "(" .. tx.text(args.after), "+inf", "BYSCORE", "LIMIT", 0, LOOK_AT_MOST)

local claims, cursor = {}, nil
for _, id in ipairs(ids) do
  local sub, pointer = deliveries.find(id)
  if sub then
    if (args.subscription or sub.name) == sub.name and (not args.run or args.run == use("queue").head(pointer).run) then
      if #claims == args.limit then return { claims = claims, cursor = cursor } end
      table.insert(claims, deliveries.describe(sub, pointer))
      claims[#claims].progress = pointer.claim.progress
    end
    cursor = pointer.claim.fence
  end
end
return { claims = claims, cursor = #ids == LOOK_AT_MOST and cursor or nil }
