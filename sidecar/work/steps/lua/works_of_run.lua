-- Arguments: run
-- Result:    the ids of its tasks' work
local run = use("run").get(args.run)
if not run then return use("run").not_found(args.run) end
return redis.call("SMEMBERS", tx.key("works", tx.text(run.created)))
