local sub, pointer = ...
local job = pointer.parked.job and use("job").get(pointer.parked.name)
if job then
  use("job_parking").join(job, { subscription = sub.name, sequence = pointer.sequence, fence = pointer.claim.fence })
end
