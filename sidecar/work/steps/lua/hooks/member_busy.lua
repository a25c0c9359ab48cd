-- The open steps of a dead letter go on, and so does a sweep.
local owner, id, object = ...
local work = owner == "work" and use("work").get(id)
if work and (work.open > 0 or work.swept) then object() end
