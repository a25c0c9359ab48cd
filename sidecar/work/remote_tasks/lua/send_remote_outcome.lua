-- Arguments: id, version (the run's), parcel (see `Parcel`) or problem (why that cannot travel)
-- Result:    whether it was sent
local run = use("run").get(args.id)
if not run or run:version() ~= args.version or run.state == "running" or run.home.is_reported then return false end
local now = use("task")(run, run.home.task).now
local outcome = { attempt = now.attempt, agent = now.agent }
if now.state == "done" and not args.problem then
  outcome.result = redis.call("HGET", run:key("results"), run.home.task) or nil
  outcome.tasks, outcome.parcel = redis.call("HGET", run:key("data"), "") or nil, args.parcel
else
  outcome.error = args.problem or now.error or "It was cancelled in the region " .. cjson.encode(tx.meta.region) .. "."
end
use("remote_runs").report(run, run.home.is_recalled and { is_recalled = true } or { outcome = outcome })
run.home.is_reported = true
run:touch() -- so that the archive takes no earlier copy for current
tx.clear_timer("remote_run", run.id)
return true
