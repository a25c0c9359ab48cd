local created = tx.text((...))
local id = redis.call("ZRANGE", tx.key("runs"), created, created, "BYSCORE")[1]
if id then use("remote_runs").call_reporter(id) end
