-- Jobs, oldest or newest first.
-- Arguments: after (a fence; 0 for the start), newest_first, limit, filter (see `JobFilter`)
-- Result:    {jobs, cursor}; the cursor is nil at the end, and may be set on a short page
local filter = args.filter
local from = "(" .. tx.text(args.after)
local range = args.newest_first and { args.after > 0 and from or "+inf", "-inf", "BYSCORE", "REV" }
  or { from, "+inf", "BYSCORE" }

local function matches(job)
  for _, field in ipairs({ "provider", "run", "id" }) do
    if filter[field] and filter[field] ~= job[field] then return false end
  end
  return (job.is_overdue or not filter.overdue) and use("contains")(job.id, filter.contains)
end

local found, cursor = {}, nil
for name, is_last in use("candidates")(args.limit, tx.key("jobs", filter.phase), unpack(range)) do
  local job = use("job").get(name)
  if matches(job) then
    if #found == args.limit then return { jobs = found, cursor = cursor } end
    table.insert(found, job)
  end
  cursor = job.created
  if is_last then return { jobs = found, cursor = cursor } end
end
return { jobs = found }
