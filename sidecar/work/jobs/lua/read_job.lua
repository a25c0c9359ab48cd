-- Arguments: provider, key, if_ended (answer nil while it is open)
-- Result:    the job, with its payload
local jobs = use("job")
local job = jobs.get(jobs.name(args.provider, args.key))
if not job then return jobs.not_found() end
if args.if_ended then
  if not job.outcome then return nil end
  job:wake() -- those who wait at other sidecars are next
end
job.payload = job:read_payload()
return job
