local owner, id, add = ...
if owner ~= "work" then return end

-- The calls are added first, so that they come back last: only the work's record names their key.
local work = use("work").peek(id)
if work and work.calls then add("hash", tx.key("work_calls", work.calls)) end
add("hash", tx.key("work", id))
add("hash", tx.key("work_values", id))
