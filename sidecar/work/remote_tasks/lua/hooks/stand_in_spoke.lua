local created = tx.text((...))
local id = redis.call("ZRANGE", tx.key("runs"), created, created, "BYSCORE")[1]
if id then use("stand_ins").call_reporter(id) end
