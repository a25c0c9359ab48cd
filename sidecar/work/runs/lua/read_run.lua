-- Arguments: id, if_ended (answer nil while it runs), whole (add its input and its tasks' names),
--            hold (keep it out of the archive for a moment)
-- Result:    {record, input, names, artifacts, fence (no later than which all has happened that it shows)}
local run = use("run").get(args.id)
if not run then return use("run").not_found(args.id) end
if args.if_ended then
  if run.state == "running" then return nil end
  run:wake() -- those who wait at other sidecars are next
end
if args.hold and run.state ~= "running" then tx.hook("run_held", run) end
local record = use("summary")(run)
if not args.whole then return { record = record } end
return {
  record = record,
  input = redis.call("GET", run:key("input")),
  names = redis.call("GET", run:key("names")),
  artifacts = run.has_artifacts and redis.call("HGET", run:key("artifacts"), "") or nil,
  fence = tx.number("fence"),
}
