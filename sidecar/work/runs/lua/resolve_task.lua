-- End a ready or running task from outside.
-- Arguments: id, task, outcome ("done" or "failed"), result (JSON), error, by, if_version (the task's)
-- Result:    whether there is more on the agenda
local run = use("run").get(args.id)
if not run then return use("run").not_found(args.id) end
local task = use("task")(run, args.task)
if not task then return tx.refuse("not_found", "The run has no task " .. cjson.encode(args.task) .. ".") end
if not task:is_as_seen(args.if_version) then return end
if not task:is_live() then
  return tx.refuse(
    "run_conflict",
    "The task is " .. task.now.state .. ", and only a ready or running one can be resolved."
  )
end

args.resolution = { holder = task.now.state == "running" and task.now.agent or nil, by = args.by }
task:recall()
task.now.agent = tx.agent
task:finish(args.outcome, args)
return use("agenda").advance(run, true)
