-- Forget the runs that named an artifact and are gone, as far as the first that is not.
-- Arguments: sha
-- Result:    whether any may be left
local runs = tx.key("artifact_runs", args.sha)
for _, run in ipairs(redis.call("SRANDMEMBER", runs, 1000)) do
  if redis.call("ZSCORE", tx.key("runs"), run) then return true end
  redis.call("SREM", runs, run)
end
return redis.call("EXISTS", runs) == 1
