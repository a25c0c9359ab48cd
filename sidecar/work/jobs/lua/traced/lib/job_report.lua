-- Tells this sidecar of a job's spans; see `_Report`. A job's `span` is {traceparent, parent_id, since}, and is missing
-- if it was registered at a sidecar without traces.
--   job_webhook:NAME  string  {webhook, since, now, outcome} of the webhook that ended a job before its registration
local job_report = {}

local function tell(channel, job, report)
  if not job.span then return end
  report.provider, report.id, report.kind, report.agent, report.run = job.provider, job.id, job.kind, job.agent, job.run
  report.traceparent, report.parent_id = job.span.traceparent, job.span.parent_id
  tx.signal(channel, report, tx.instance)
end

function job_report.span(job)
  local since = job.span and job.span.since or job.created_at
  tell("job_traced", job, { since = since, now = tx.now, outcome = job.outcome, via = job.via })
end

function job_report.webhook(job, webhook) tell("webhook_traced", job, webhook) end

return job_report
