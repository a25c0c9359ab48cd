-- `tx.lua` adds the field to Redis's time. Keys expire on Redis's own, so their time to live is cut by as much.
-- Arguments: step_ms
assert(next(tx.meta), "start a sidecar before moving its namespace's clock")
tx.answer_early()
for _, key in ipairs(use("journal").redis.call("KEYS", tx.key("*"))) do
  local left = redis.call("PTTL", key)
  if left >= 0 then redis.call("PEXPIRE", key, tx.text(left - args.step_ms)) end
end
tx.set("test_clock_ms", tx.number("test_clock_ms") + args.step_ms)
