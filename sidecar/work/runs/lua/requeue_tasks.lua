-- Queue again some of a subscription's tasks whose events it does not have.
-- Arguments: name
-- Result:    whether there are more
local pending = tx.key("requeue", args.name)

while tx.has_time() do
  local member = redis.call("SPOP", pending)
  if not member then break end
  local id, name = string.match(member, "^(.-)\n(.*)$")
  local run = use("run").get(id)
  local task = run and use("task")(run, name)
  if task and task:is_live() and not task:pointer() then
    task:set_state("ready")
    task:queue()
    task:save()
    run:audit("task.queued", { task = name, event = task.spec.id })
  end
end

if redis.call("EXISTS", pending) == 1 then return true end
tx.clear_timer("requeue", args.name)
return false
