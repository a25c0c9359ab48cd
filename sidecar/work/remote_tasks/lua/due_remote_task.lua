-- Arguments: id, task
-- Result:    {the task's generation, the size of its data}, if it is to be sent now
local FULL_MS = 15 * 1000
local remote_tasks, regions = use("remote_tasks"), use("regions")
local task, kind, name = remote_tasks.find(args.id, args.task), remote_tasks.timer_of(args.id, args.task)
tx.answer_early()
if not task or task.now.remote.sent == task.now.generation then return tx.clear_timer(kind, name) end
if regions.has(task.spec.region) and not regions.has_room(task.spec.region) then
  tx.clear_timer(kind, name)
  return tx.timer(kind, name, tx.now + FULL_MS)
end
return { task.now.generation, redis.call("HSTRLEN", task.run:key("data"), task.name) }
