-- Retrying a task's dead letter retries that task, and those that were skipped for it or cut off by a deadline.
local letter, accept = ...
local head = use("queue").head(letter)
local run = use("run").get(head.run)
local stub = not run and use("run").stub(head.run)
if run and not run:is_at_home("not_retryable") then return accept() end
if stub then tx.refuse("run_archived", nil, stub) end
local is_undone = run and run.undo
if is_undone then tx.refuse("not_retryable", "The undo of this task's run has begun. Fork the run.") end
if stub or is_undone or (run and not run:has_ancestors_at_hand()) then return accept() end -- so that the refusal stands

local task = run
  and not run.ending
  and (run.state == "running" or run.state == "failed")
  and use("task")(run, head.task)
if not task or task.now.letter ~= letter.id then return end

task:retry(letter.forget)
use("agenda").advance(run)
accept()
