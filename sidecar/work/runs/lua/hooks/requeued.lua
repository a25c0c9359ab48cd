-- A task's attempt has ended without success, and another will follow.
local pointer, failure = ...
local task = pointer.generation and use("task_of")(pointer)
if not task then return end

local claim = pointer.claim
if failure.costs then
  task.now.last_failure = { attempt = claim.attempt, agent = claim.agent, error = failure.error, at = tx.now }
end
task.now.retry_at = pointer.ready_at
task:save()
