-- Create a run and start its first tasks, unless it exists.
-- Arguments: record (see `RunState`), input (JSON), graph, artifacts = {uris (JSON), shas}, period (see `Period`);
--            upload = {id, counts} (if the graph's hashes have come ahead);
--            on a first call, if the id may have been used before: dedup_ms
-- Result:    {created, more (on its agenda)} | {needs_period}
local runs = use("run")
local run = runs.get(args.record.id)
if run then
  if run.fingerprint == args.record.fingerprint then return { created = false, more = false } end
  return tx.refuse("run_conflict", "A run with this id exists, and its body differs. Choose another id.")
end
local upload = args.upload
if upload and not use("graph_upload").is_whole(upload.id, upload.counts) then
  return tx.refuse("backend_unavailable", "Redis has lost part of this run; submit it again.")
end

-- The sidecar's idea of the time may be stale, or a lost run from an earlier period may have events that dedup knows.
if args.dedup_ms then
  local is_stale = tx.now >= args.period[1] * (args.period[2] + 1)
  if is_stale or use("witnesses").doubted() / 1000 + args.dedup_ms > tx.now then
    tx.no_receipt()
    return { needs_period = true }
  end
end

run = runs.create(args.record)
if upload then use("graph_upload").give_to(run, upload.id, upload.counts) end
tx.hook("run_began", run, false)
redis.call("SET", run:key("input"), args.input)
if args.artifacts then
  run.has_artifacts = true
  redis.call("HSET", run:key("artifacts"), "", args.artifacts.uris)
  tx.hook("run_names_artifacts", run.id, args.artifacts.shas)
end
use("graph").add(run, args.graph)
run:audit("run.created", { tasks = run.total, period = args.period })
return { created = true, more = use("agenda").advance(run, true) }
