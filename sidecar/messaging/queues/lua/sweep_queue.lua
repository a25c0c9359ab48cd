-- A queue's timer has fired.
-- Arguments: name
local sub = use("subscriptions").get(args.name)
if sub then
  use("sweep")(sub)
else
  tx.clear_timer("queue", args.name)
end
return true
