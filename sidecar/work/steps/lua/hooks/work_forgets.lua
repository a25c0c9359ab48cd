local work, forget, pointer = ...
local calls = work.calls and use("calls").find(work)
if not calls then return end

if forget == "calls" or forget == "all" then
  use("calls").forget_all(work)
  return work:save()
end
local last = calls.summary.last
if forget == "last" and last and last.serial then calls:forget(last.serial) end
if not pointer then calls.summary.missed_in = nil end -- a retry counts its attempts anew
calls:save()
