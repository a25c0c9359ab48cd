-- Hand out the timers that are due. Each stays in the set, a little later, in case its handler dies.
-- Result: {timers = {{kind, name}, ...}, next_ms}
local AT_ONCE, RETRY_MS = 64, 4000
local timers = {}
for i, member in ipairs(redis.call("ZRANGE", tx.key("timers"), "-inf", tx.now, "BYSCORE", "LIMIT", 0, AT_ONCE)) do
  redis.call("ZADD", tx.key("timers"), tx.now + RETRY_MS, member)
  timers[i] = { string.match(member, "^([^\n]*)\n(.*)$") }
end
return { timers = timers, next_ms = use("server").next_timer_ms() }
