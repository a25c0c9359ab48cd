-- A task's event is about to be queued. One from a transition that Redis has lost, or that has been replaced, is not.
local pointer, accept = ...
local head = use("queue").head(pointer)
pointer.run, pointer.task = head.run, head.task
local task = pointer.run and pointer.task and use("task_of")(pointer)
if not task then return end

task.now.sequence = pointer.sequence
task:save()
pointer.handed_by, pointer.max_attempts = task.now.handed_by, task.spec.max_attempts
pointer.size = pointer.size + task.now.input_bytes + task.run.input_bytes + (task.spec.undone_bytes or 0)
accept()
