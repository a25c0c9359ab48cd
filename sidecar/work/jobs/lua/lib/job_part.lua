-- The `job` of an ack, whose value is a registration. It parks the delivery; see the `parked` hook.
local MOST_PARKED = 100
local job_part = {}

function job_part.check(registration)
  local jobs = use("job")
  local job = jobs.get(jobs.name(registration.provider, registration.key))
  -- Parked again, it would be dispatched again at once, until its attempts were gone.
  if job and job.outcome == "timed_out" and job.on_timeout == "retry" then return tx.refuse("job_timed_out") end
  if job and #(job.parked or {}) >= MOST_PARKED then
    return tx.refuse("too_large", "'job': 100 deliveries already wait for this job, which is the limit.")
  end
  return true
end

function job_part.apply(registration, ack)
  local head, given = use("queue").head(ack.pointer), registration.given
  given.run, given.task, given.cause = given.run or head.run, head.task, head.event
  local job = use("job").register(registration)
  ack.park_on =
    { job = { provider = job.provider, id = job.id }, name = job.name, patient_until = job.created_at + job.sla_ms }
  ack.reply.job = { provider = job.provider, id = job.id, outcome = job.outcome }
end

return job_part
