-- Its copy in the archive has what was erased, so it needs a new one.
local _, run = ...
if not (run and run.archived) then return end
use("archive").drop_copy(run.archived.stub)
run.archived = nil
