-- Cancel a run, with no undo, and remove it. An archived one is brought back first.
-- Arguments: id, run, is_lost (NATS does not have its archived copy)
-- Result:    whether to call again
local erasure, runs = use("erasure").in_force(args.id), use("run")
local run = erasure and runs.get(args.run)
if erasure and not run and runs.stub(args.run) then
  if not args.is_lost then return runs.not_found(args.run) end
  tx.hook("stub_erased", args.run)
  return runs.stub(args.run) ~= nil
end
if not run then return false end

if run.state == "running" or run.agenda_due then
  if run.state == "running" and not run.ending then erasure:act(use("agenda").stop, run, "cancelled") end
  use("agenda").advance(run, true)
  return true
end

local listed = redis.call("HKEYS", run:key("artifacts"))
for _, task in tx.in_time(listed) do
  erasure:note_artifacts(redis.call("HGET", run:key("artifacts"), task))
  redis.call("HDEL", run:key("artifacts"), task)
end
if listed[1] then return true end

local parent = run.parent and run.parent.run
if parent then erasure:note("holders", parent, redis.call("ZSCORE", tx.key("runs"), parent) or 0) end
erasure:note("copies", tx.text(run.created), 2 ^ 53)
erasure:count("runs")
run:audit("run.erased", { erasure = erasure.id }, erasure.agent)
run:wake()
tx.clear_timer("run", run.id)
run:destroy()
return false
