local work, forget, pointer = ...
local calls = work.calls and use("calls").find(work)
if not calls then return end

if forget == "calls" or forget == "all" then
  use("step").audit("call.all_forgotten", work, {}, pointer)
  use("calls").forget_all(work)
  return work:save()
end
local last = calls.summary.last
if forget == "last" and last and last.serial and calls:forget(last.serial) then
  use("step").audit("call.forgotten", work, {}, pointer)
end
if not pointer then calls.summary.missed_in = nil end -- a retry counts its attempts anew
calls:save()
