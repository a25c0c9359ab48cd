-- What steps have left to do after a transition: at the end of its batch, and then by the timer "steps".
local tending = {}

-- True if more is left.
function tending.go_on()
  local has_more = use("waits").pass_on_news()
  return use("clearing").go_on() or has_more
end

local function go_on_or_set_timer()
  if tending.go_on() then tx.timer("steps", "", tx.now) end
end

function tending.soon() tx.finally("steps", go_on_or_set_timer) end

return tending
