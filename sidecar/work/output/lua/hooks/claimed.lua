local _, pointer = ...
local run = pointer.generation and use("run").get(pointer.run)
local work = run and run.output and use("output_work").of_task_pointer(pointer)
work = work or (pointer.has_output and pointer.work and use("output_work").of_event(pointer))
if work and work.path then work:begin(pointer.claim) end
