-- Work that an outside agent may still have is cancelled. See `delegating.py` for the steps.
--   a2a_cancels:INCARNATION  sorted  "<time>\n<the step a2a.message>\n<the step a2a.task>", by when to try it next
local sub, result_of = ...
local KEEP_MS = 24 * 3600 * 1000
local intent = sub.rules.callback.protocol == "a2a" and result_of("a2a.message")
if not intent then return end

local key = tx.key("a2a_cancels", sub.incarnation)
redis.call("ZADD", key, tx.now, tx.text(tx.now) .. "\n" .. intent .. "\n" .. (result_of("a2a.task") or ""))
redis.call("PEXPIRE", key, KEEP_MS)
tx.signal("a2a_cancel", sub.name)
