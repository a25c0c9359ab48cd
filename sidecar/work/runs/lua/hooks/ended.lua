-- An ack completes a task, unless it parks it. After any other end it is ready again; see also `died`.
local _, pointer, outcome = ...
local task = pointer.generation and use("task_of")(pointer)
if not task then return end

if pointer.parked then
  task.now.job, task.now.patient_until = pointer.parked.job, pointer.parked.patient_until
  task:set_state("running")
  task:save()
elseif outcome == "acked" then
  task:finish("done", { result = pointer.result, artifacts = pointer.artifacts })
  use("agenda").advance(task.run)
else
  task:set_state("ready")
  task:save()
end
