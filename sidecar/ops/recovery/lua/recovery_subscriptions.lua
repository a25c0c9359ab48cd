-- Arguments: token, cursor
-- Result:    a page of {name, text}
local recovery, subscriptions = use("recovery"), use("subscriptions")
if not recovery.is_current(args.token) then return recovery.superseded() end

return subscriptions.page(args.cursor, function(name, add) add({ name, subscriptions.get(name).text }) end)
