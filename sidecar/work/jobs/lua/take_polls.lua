-- Hand a poller the jobs that are due, as far as the poll share allows. Each is due again if it never reports.
-- Arguments: provider, budget, share, most, answer_ms
-- Result:    {poll, ...}; see `Poll`
local LONGEST_HOLD_MS = 10 * 1000 -- so that a budget that is raised or resumed is noticed
local jobs, polls, provider = use("job"), use("polls"), args.provider
polls.advance(provider)
if (polls.next_at(provider) or math.huge) > tx.now then return {} end

local share = use("poll_share")(provider, args.budget, args.share)
local allowed, allowed_at = share:allowance()
if allowed == 0 then
  polls.hold(provider, math.min(allowed_at, tx.now + LONGEST_HOLD_MS))
  return {}
end

local most = math.min(allowed, args.most)
local taken = redis.call("ZRANGE", tx.key("polls", provider), "-inf", tx.now, "BYSCORE", "LIMIT", 0, most)
for i, key in ipairs(taken) do
  local job = jobs.get(jobs.name(provider, key))
  job.polls, job.polled_at = job.polls + 1, tx.now
  polls.schedule(job, tx.now + args.answer_ms)
  job:save()
  taken[i] = { key = key, id = job.id, kind = job.kind, traceparent = job.traceparent }
end
share:spend(#taken)
return taken
