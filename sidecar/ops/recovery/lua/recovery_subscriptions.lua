-- Arguments: token
-- Result:    {{name, text}, ...}
local recovery, subscriptions = use("recovery"), use("subscriptions")
if not recovery.is_current(args.token) then return recovery.superseded() end

local found = {}
for i, name in ipairs(subscriptions.names()) do
  found[i] = { name, subscriptions.get(name).text }
end
return found
