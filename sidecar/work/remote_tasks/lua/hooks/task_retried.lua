local _, task, forget = ...
local remote = task.now.remote
if remote then
  remote.round, remote.forget = nil, forget
end
