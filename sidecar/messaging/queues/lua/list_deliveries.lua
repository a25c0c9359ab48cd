-- Claimed deliveries, oldest first.
-- Arguments: after (a fence), limit, subscription, run
-- Result:    {claims, cursor}; the cursor is nil at the end, and may be set on a short page
local deliveries = use("deliveries")
local ids = use("candidates")(args.limit, tx.key("claims"), "(" .. tx.text(args.after), "+inf", "BYSCORE")

local claims, cursor = {}, nil
for id, is_last in ids do
  local sub, pointer = deliveries.find(id)
  if sub then
    if (args.subscription or sub.name) == sub.name and (not args.run or args.run == use("queue").head(pointer).run) then
      if #claims == args.limit then return { claims = claims, cursor = cursor } end
      table.insert(claims, deliveries.describe(sub, pointer))
      claims[#claims].progress = pointer.claim.progress
    end
    cursor = pointer.claim.fence
  end
  if is_last then return { claims = claims, cursor = cursor } end
end
return { claims = claims }
