-- End the steps whose time has come, and go on with what transitions have left. Serves the timer "steps".
-- Arguments: admitted ({at, through}: what the log had at that time ends there, and has been admitted)
-- Result:    see `Tended`
local steps = use("step")
local AT_ONCE, NEWS_MS = 200, 250
local tended, watermark = { at = tx.now }, tx.number("watermark")
local admitted_at = args.admitted and args.admitted.through <= watermark and args.admitted.at or 0

local function pass_time(member)
  local work, step = steps.find_open(member)
  if not work then return end
  if step.kind == "sleep" and not step.is_cut_short then return steps.finish(work, step, { state = "done" }) end
  -- What came in time counts, although no sidecar has fetched it yet.
  if (step.type or step.job or step.created) and use("waits").has_news(work, step) then
    return steps.set_due(work, step, tx.now + NEWS_MS)
  end
  -- So does an event that the log has and Redis has not heard of, such as one accepted while Redis was away.
  if step.type and step.due > admitted_at then
    tended.watermark = watermark
    return
  end
  steps.finish(work, step, { state = "timed_out", error = "timeout" })
end

for _, member in tx.in_time(redis.call("ZRANGE", steps.DUE, "-inf", tx.now, "BYSCORE", "LIMIT", 0, AT_ONCE)) do
  pass_time(member)
end
local has_more = use("tending").go_on()
local due = tonumber(redis.call("ZRANGE", steps.DUE, 0, 0, "WITHSCORES")[2])
tended.has_more = has_more or (due ~= nil and due <= tx.now)
if tended.has_more then return tended end

tx.clear_timer("steps", "")
if due then steps.set_timer(due) end
return tended
