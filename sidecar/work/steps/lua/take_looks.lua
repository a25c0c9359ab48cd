-- Hand out the looks that are due. Each comes up again unless `end_look` hears of it. Serves the timer "looks".
-- Result:    {look, ...}; none once the timer is set for the rest
local steps, waits = use("step"), use("waits")
local AT_ONCE = 200
local looks = {}
for _, member in tx.in_time(redis.call("ZRANGE", waits.LOOKS, "-inf", tx.now, "BYSCORE", "LIMIT", 0, AT_ONCE)) do
  local work, step = steps.find_open(member)
  if work then
    redis.call("ZADD", waits.LOOKS, tx.now + waits.LOOK_MS, member)
    table.insert(looks, waits.describe(work, step))
  end
end
if #looks > 0 then return looks end

tx.clear_timer("looks", "")
local due = redis.call("ZRANGE", waits.LOOKS, 0, 0, "WITHSCORES")[2]
if due then tx.timer("looks", "", tonumber(due)) end
return looks
