-- A new dispatch has no last call yet. A claim that has expired and is taken up again keeps its own.
local _, pointer = ...
local work = pointer.work and use("work").get(pointer.work)
local calls = work and work.calls and use("calls").find(work)
if calls and calls.summary.last and calls.summary.last.fence ~= pointer.claim.fence then
  calls.summary.last = nil
  calls:save()
end
