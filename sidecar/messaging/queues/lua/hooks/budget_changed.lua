-- A budget has gained tokens, lost waiters or changed its limits: subscriptions that wait for it look again.
local starved = tx.key("starved", ...)
local names = redis.call("SMEMBERS", starved)
if #names > 0 then redis.call("DEL", starved) end
for _, name in ipairs(names) do
  use("queue").wake(name)
end
