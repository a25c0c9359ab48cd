-- Arguments: a registration; see `jobs.register`
-- Result:    {job, is_new}
local job, is_new = use("job").register(args)
tx.concerns(cjson.encode({ run = job.run or false, tenant = job.tenant }))
job.payload = job:read_payload()
return { job = job, is_new = is_new }
