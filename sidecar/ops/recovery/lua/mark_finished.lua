-- Arguments: token, finished = {subscription = {"sequence id", ...}}
local recovery = use("recovery")
if not recovery.is_current(args.token) then return recovery.superseded() end

for name, marks in pairs(args.finished) do
  for _, mark in ipairs(marks) do
    recovery.mark_finished(name, mark)
  end
end
return true
