-- Jobs, oldest or newest first.
-- Arguments: after (a fence; 0 for the start), newest_first, limit, phase, provider, run
-- Result:    {jobs, cursor}; the cursor is nil at the end, and may be set on a short page
local LOOK_AT_MOST = 1000
local index, from = tx.key("jobs", args.phase), "(" .. tx.text(args.after)
local names = args.newest_first
    and redis.call(
      "ZRANGE",
      index,
      args.after > 0 and from or "+inf",
      "-inf",
      "BYSCORE",
      "REV",
      "LIMIT",
      0,
      LOOK_AT_MOST
    )
  or redis.call("ZRANGE", index, from, "+inf", "BYSCORE", "LIMIT", 0, LOOK_AT_MOST)

local found, cursor = {}, nil
for _, name in ipairs(names) do
  local job = use("job").get(name)
  if (args.provider or job.provider) == job.provider and (args.run or job.run) == job.run then
    if #found == args.limit then return { jobs = found, cursor = cursor } end
    table.insert(found, job)
  end
  cursor = job.created
end
return { jobs = found, cursor = #names == LOOK_AT_MOST and cursor or nil }
