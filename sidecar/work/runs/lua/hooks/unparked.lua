-- The work that a task was parked on has ended. Without a verdict, the task is dispatched again.
local _, pointer, verdict = ...
local task = pointer.generation and use("task_of")(pointer)
if not task then return end

if verdict then
  local outcome = { result = verdict.result, error = verdict.error, artifacts = pointer.artifacts }
  task:finish(verdict.error and "failed" or "done", outcome)
  use("agenda").advance(task.run)
else
  task:set_state("ready")
  task:save()
end
