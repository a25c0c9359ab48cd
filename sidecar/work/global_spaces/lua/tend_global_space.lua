-- Serves the timer `global_space`: go on with the walk, tell the other regions how far this one is, and settle.
-- Arguments: space
-- Result:    whether there is more to do
local RESUME_MS = 4000
tx.clear_timer("global_space", args.space)
local sharing = tx.meta.region and use("sharing")(use("space")(args.space))
if not (sharing and sharing.record.is_on) then return false end

if sharing.record.walk and not use("global_walk").go_on(sharing) then
  tx.timer("global_space", args.space, tx.now + RESUME_MS)
  return false
end
local has_more = sharing.record.walk ~= nil or use("global_settling").go_on(sharing)
sharing:tell_progress()
if has_more then tx.timer("global_space", args.space, tx.now + RESUME_MS) end
return has_more
