-- Deliveries that wait for a job. A place is {subscription, sequence, fence}.
local job_parking = {}

function job_parking.release(job, place)
  local sub = use("subscriptions").get(place.subscription)
  local pointer = sub and use("queue").load(sub.name, place.sequence)
  -- Its run may have been cancelled since, or its subscription deleted.
  if not (pointer and pointer.parked and pointer.parked.job and pointer.claim.fence == place.fence) then return end

  local problem = string.format("The job %s of %s ended as %s.", job.id, job.provider, job.outcome)
  if job.outcome == "timed_out" and job.on_timeout == "retry" then
    return use("parking").retry(sub, pointer, problem)
  end
  use("parking").complete(sub, pointer, { result = job:data(), error = job.outcome ~= "succeeded" and problem or nil })
end

function job_parking.join(job, place)
  if job.outcome then return job_parking.release(job, place) end
  job.parked = job.parked or {}
  table.insert(job.parked, place)
  job:save()
end

return job_parking
