-- Only the recovery that began last may write.
local recovery = {}

function recovery.is_current(token) return tx.meta.state == "recovering" and tx.meta.recovery_token == token end

function recovery.superseded() return tx.refuse("recovery_superseded") end

-- Keep a back-fill from queueing this entry. See `queue.mark`.
function recovery.mark_finished(name, mark) redis.call("SADD", tx.key("finished", name), mark) end

return recovery
