-- Create a run and start its first tasks, unless it exists.
-- Arguments: record (see `RunState`), input (JSON), graph, artifacts = {uris (JSON), shas}
-- Result:    {created, more (on its agenda)}
local runs = use("run")
local run = runs.get(args.record.id)
if run then
  if run.fingerprint == args.record.fingerprint then return { created = false, more = false } end
  return tx.refuse("run_conflict", "A run with this id exists, and its body differs. Choose another id.")
end

run = runs.create(args.record)
tx.hook("run_began", run, false)
redis.call("SET", run:key("input"), args.input)
if args.artifacts then
  run.has_artifacts = true
  redis.call("HSET", run:key("artifacts"), "", args.artifacts.uris)
  tx.hook("run_names_artifacts", run.id, args.artifacts.shas)
end
use("graph").add(run, args.graph)
run:audit("run.created", { tasks = run.total })
return { created = true, more = use("agenda").advance(run, true) }
