-- Arguments: id, task, generation; parcel (see `Parcel`) and given (JSON), or problem (why it cannot travel)
-- Result:    whether it was sent
local remote_tasks, regions = use("remote_tasks"), use("regions")
local task = remote_tasks.find(args.id, args.task)
if not task or task.now.generation ~= args.generation or task.now.remote.sent == args.generation then return false end
local run, spec, now = task.run, task.spec, task.now
local line, stub = use("ancestry")(run)
if stub then return tx.refuse("run_archived", nil, stub) end

tx.clear_timer(remote_tasks.timer_of(args.id, args.task))
if args.problem or not regions.has(spec.region) then
  remote_tasks.fail(task, args.problem or "The region " .. cjson.encode(spec.region) .. " has been retired.")
  return false
end

local body = remote_tasks.about(task)
body.line, body.caps = {}, {}
local is_exempt = false -- an undo is under none of the caps above it
for _, it in ipairs(line) do
  if not is_exempt then
    table.insert(body.line, it.created)
    if it.max_cost then table.insert(body.caps, { id = it.created, at = tx.fence(), is_reached = it.capped }) end
  end
  is_exempt, it.regions = is_exempt or it.is_undo, it.regions or {}
  if not it.regions[spec.region] then
    it.regions[spec.region] = true
    it:touch() -- so that the archive takes no earlier copy for current
  end
end
body.event, body.to, body.type, body.subject = spec.id, spec.to, spec.type, spec.subject
body.priority, body.max_attempts, body.clock = spec.priority, spec.max_attempts, now.clock
body.agent, body.tenant, body.labels, body.traceparent = run.agent, run.tenant, run.labels, run.traceparent
body.data, body.input = redis.call("HGET", run:key("data"), task.name) or nil, redis.call("GET", run:key("input"))
body.given, body.parcel, body.forget = args.given, args.parcel, now.remote.forget
regions.send(spec.region, "task", cmsgpack.pack(body), { run = run.id, tenant = run.tenant })
now.remote.sent = args.generation
task:save()
return true
