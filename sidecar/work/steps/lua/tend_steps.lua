-- End the steps whose time has come, and go on with what transitions have left. Serves the timer "steps".
-- Result:    whether there is more to do now
local steps = use("step")
local AT_ONCE, NEWS_MS = 200, 250

local function pass_time(member)
  local work, step = steps.find_open(member)
  if not work then return end
  if step.kind == "sleep" and not step.is_cut_short then return steps.finish(work, step, { state = "done" }) end
  -- What came in time counts, although no sidecar has fetched it yet.
  if (step.type or step.job or step.created) and use("waits").has_news(work, step) then
    return steps.set_due(work, step, tx.now + NEWS_MS)
  end
  steps.finish(work, step, { state = "timed_out", error = "timeout" })
end

for _, member in tx.in_time(redis.call("ZRANGE", steps.DUE, "-inf", tx.now, "BYSCORE", "LIMIT", 0, AT_ONCE)) do
  pass_time(member)
end
local has_more = use("tending").go_on()
local due = tonumber(redis.call("ZRANGE", steps.DUE, 0, 0, "WITHSCORES")[2])
if has_more or (due and due <= tx.now) then return true end

tx.clear_timer("steps", "")
if due then steps.set_timer(due) end
return false
