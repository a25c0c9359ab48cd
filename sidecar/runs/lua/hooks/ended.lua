-- An ack completes a task. After any other end it is ready again; see also `died`.
local _, pointer, outcome = ...
local task = pointer.generation and use("task_of")(pointer)
if not task then return end

if outcome == "acked" then
  task:finish("done", { result = pointer.result, artifacts = pointer.artifacts })
  use("agenda").advance(task.run)
else
  task:set_state("ready")
  task:save()
end
