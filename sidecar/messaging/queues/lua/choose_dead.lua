-- Keep, as the call's receipt, which dead letters a "retry all" is about, so that a repeat takes no later ones.
-- Arguments: subscription, count, through (the last id)
-- Result:    {count, through}
local subscriptions = use("subscriptions")
-- What is not an event dies under a name that no subscription has.
if args.count == 0 and not subscriptions.get(args.subscription) then
  return subscriptions.not_found(args.subscription)
end
return { count = args.count, through = args.through }
