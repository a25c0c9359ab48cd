-- A task that ends is closed by `task_ended`, and a claim that lapses by the next one.
local _, pointer, outcome = ...
local run = pointer.generation and use("run").get(pointer.run)
local work = run and run.output and use("output_work").of_task_pointer(pointer)
work = work or (pointer.has_output and pointer.work and use("output_work").of_event(pointer))
if not (work and work.last) then return end

if outcome == "nacked" then
  work:reset()
elseif pointer.parked then
  work:keep()
elseif not work.task and outcome ~= "expired" and outcome ~= "released" then
  work:close({ kind = "closed" })
end
