-- Give one failed task another chance, whether or not it has a dead letter.
-- Arguments: id, task, forget, if_version (the task's)
-- Result:    whether there is more on the agenda
local run = use("run").get(args.id)
if not run then return use("run").not_found(args.id) end
local task = use("task")(run, args.task)
if not task then return tx.refuse("not_found", "The run has no task " .. cjson.encode(args.task) .. ".") end
if not (task:is_as_seen(args.if_version) and run:may_be_retried()) then return end
if task.now.state ~= "failed" then
  return tx.refuse("run_conflict", "The task is " .. task.now.state .. ", and only a failed one can be retried.")
end
if run.state == "done" then return tx.refuse("run_conflict", "The run is done without this task.") end

task:retry(args.forget)
return use("agenda").advance(run, true)
