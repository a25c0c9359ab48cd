-- A new run as Python has prepared it:
--   {record (see `RunState`), input (JSON), graph, artifacts (a JSON list), period (see `Period`),
--    upload = {id, counts} (if the graph's hashes have come ahead)}
local submission = {}

-- True, or a refusal.
function submission.check(new)
  if tx.is_erased({ run = new.record.id }) or tx.is_erased({ run = new.record.forked_from }) then
    return tx.refuse("run_conflict", "A run with this id, or the one to fork, is being erased.")
  end
  for _, region in ipairs(not new.record.forked_from and new.graph.regions or {}) do -- a fork may keep their results
    if not use("regions").has_room(region) then return end
  end
  return not new.upload
    or use("graph_upload").is_whole(new.upload.id, new.upload.counts)
    or tx.refuse("backend_unavailable", "Redis has lost part of this run; submit it again.")
end

-- The caller advances it.
function submission.create(new)
  local run = use("run").create(new.record)
  if new.upload then use("graph_upload").give_to(run, new.upload.id, new.upload.counts) end
  tx.hook("run_began", run, false)
  redis.call("SET", run:key("input"), new.input)
  if new.artifacts then run:give_artifacts(new.artifacts) end
  use("graph").add(run, new.graph)
  if run.forked_from then
    run.holds_starts = true
    use("agenda").add(run, "inherit")
  end
  local parent = run.parent and run.parent.run
  run:audit("run.created", { tasks = run.total, period = new.period, parent = parent, forked_from = run.forked_from })
  return run
end

return submission
