-- Result: the next dead letters that need a copy of their event. With none, the timer is cleared.
local letters = use("dead").read(redis.call("ZRANGE", tx.key("unburied"), 0, 15), math.huge)
if #letters == 0 then tx.clear_timer("bury", "") end
return letters
