-- A dead letter fails its task.
local pointer, letter = ...
local task = pointer.generation and use("task_of")(pointer)
if not task then return end

task:finish("failed", { error = letter.error or "It was given up without a reason.", letter = letter.id })
use("agenda").advance(task.run)
