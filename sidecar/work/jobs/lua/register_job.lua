-- Arguments: a registration; see `jobs.register`
-- Result:    {job, is_new}
local job, is_new = use("job").register(args)
job.payload = job:read_payload()
return { job = job, is_new = is_new }
