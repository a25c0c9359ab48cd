-- Arguments: id, cursor (a creation fence)
-- Result:    {cursor}
local AT_ONCE = 200
local erasure, cursor = use("erasure").in_force(args.id), false
local from = "(" .. tx.text(args.cursor or 0)
local names = erasure and redis.call("ZRANGE", tx.key("jobs"), from, "+inf", "BYSCORE", "LIMIT", 0, AT_ONCE) or {}
for _, name in tx.in_time(names) do
  local job = use("job").get(name)
  cursor = job.created
  if erasure:covers(job) then
    if not job.outcome then erasure:act(job.finish, job, { outcome = "cancelled", via = "erasure" }) end
    erasure:note("jobs", name)
    erasure:note("jobs", use("job").name(job.provider, job.id))
    erasure:count("jobs")
    job:destroy()
  end
end
return { cursor = cursor }
