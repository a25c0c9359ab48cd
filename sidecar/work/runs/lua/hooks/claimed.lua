local _, pointer = ...
local task = pointer.generation and use("task_of")(pointer)
if not task then return end

task:set_state("running")
task.now.attempt, task.now.agent, task.now.started_at = pointer.claim.attempt, pointer.claim.agent, pointer.claim.since
task:save()
