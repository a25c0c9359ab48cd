-- Jobs, oldest or newest first.
-- Arguments: after (a fence; 0 for the start), newest_first, limit, phase, provider, run
-- Result:    {jobs, cursor}; the cursor is nil at the end, and may be set on a short page
local from = "(" .. tx.text(args.after)
local range = args.newest_first and { args.after > 0 and from or "+inf", "-inf", "BYSCORE", "REV" }
  or { from, "+inf", "BYSCORE" }

local found, cursor = {}, nil
for name, is_last in use("candidates")(args.limit, tx.key("jobs", args.phase), unpack(range)) do
  local job = use("job").get(name)
  if (args.provider or job.provider) == job.provider and (args.run or job.run) == job.run then
    if #found == args.limit then return { jobs = found, cursor = cursor } end
    table.insert(found, job)
  end
  cursor = job.created
  if is_last then return { jobs = found, cursor = cursor } end
end
return { jobs = found }
