local run, task = ...
if not run.output then return end

local note = { kind = "task", state = task.now.state, attempt = task.now.attempt or 0 }
use("output_work").of_task(run, task.name):close(note)
