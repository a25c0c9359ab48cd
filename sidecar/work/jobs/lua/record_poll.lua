-- What came of a poll.
-- Arguments: provider, key, jitter (0 to 1); news (see `News`) or trouble (see `Trouble`);
--            hold_ms and pause_ms (how long the provider wants no poll at all, and none of this job)
local SHORTEST_PAUSE_MS = 1000
local jobs, polls = use("job"), use("polls")
polls.hold(args.provider, tx.now + args.hold_ms)
local job = jobs.get(jobs.name(args.provider, args.key))
if not job or job.outcome then return false end

if args.trouble and not (job.trouble and job.trouble.status == args.trouble.status) then
  job:audit("job.poll_failed", { status = args.trouble.status })
end
local first_pause_ms = math.min(job.tick_ms, math.max(job.sla_ms, SHORTEST_PAUSE_MS))
local pause_ms = math.min(job.longest_pause_ms, first_pause_ms * 2 ^ math.min(job.polls - 1, 60))
job.trouble = args.trouble
polls.schedule(job, tx.now + math.max(args.pause_ms, math.ceil(pause_ms * (1 - args.jitter / 4))))
job:hear(args.news or { status = job.status })
return true
