-- Move the namespace's clock forward: `tx.lua` adds `test_clock_ms` to Redis's time. Keys expire on Redis's own, so
-- their time to live is cut by as much. That is one script, so that no key outlives its deadline on the new time.
-- Arguments: step_ms; most_keys, if Redis is to be held only briefly
-- Result: the new time
local PAGE, MOST_AHEAD_MS = 1000, 36500 * 86400000 -- further ahead, a fence would soon not fit a Lua number
assert(next(tx.meta), "start a sidecar before moving its namespace's clock")
local ahead = tx.number("test_clock_ms") + args.step_ms
if ahead > MOST_AHEAD_MS then return tx.refuse("invalid_request", "The clock moves by 100 years at most, in all.") end

local keys, cursor, scanned = {}, "0", 0
repeat
  if scanned >= (args.most_keys or math.huge) then
    local detail = "Redis has over about %d keys, too many to move the clock. Start with an empty SIDECAR_DATA_DIR."
    return tx.refuse("too_large", string.format(detail, args.most_keys))
  end
  local page = redis.call("SCAN", cursor, "MATCH", tx.key("*"), "COUNT", PAGE)
  for _, key in ipairs(page[2]) do
    keys[key] = true -- a scan may give a key twice
  end
  cursor, scanned = page[1], scanned + PAGE
until cursor == "0"

tx.answer_early()
for key in pairs(keys) do
  local left = redis.call("PTTL", key)
  if left >= 0 then redis.call("PEXPIRE", key, tx.text(left - args.step_ms)) end
end
tx.set("test_clock_ms", ahead)
return tx.now + args.step_ms
