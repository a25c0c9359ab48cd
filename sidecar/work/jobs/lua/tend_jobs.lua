-- Serves the timer for deadlines, and for forgetting jobs that ended long ago.
local AT_ONCE = 100
local due = tx.key("jobs_due")
tx.clear_timer("jobs", "")
for _, name in tx.in_time(redis.call("ZRANGE", due, "-inf", tx.now, "BYSCORE", "LIMIT", 0, AT_ONCE)) do
  local job = use("job").get(name)
  if job.outcome then
    job:destroy()
  else
    job:pass_deadline()
  end
end

local next_due = redis.call("ZRANGE", due, 0, 0, "WITHSCORES")[2]
if next_due then tx.timer("jobs", "", tonumber(next_due)) end
return true
