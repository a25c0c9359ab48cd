-- Output alone opens the run's feed: a task's start is of no interest until then.
local run, note = ...
if note.kind ~= "task" then use("output_feeds").open(run) end
if run.output then use("output_feeds").note(run, note) end
