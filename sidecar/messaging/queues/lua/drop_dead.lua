-- Arguments: id
local dead = use("dead")
local letter = dead.get(args.id)
if not letter then return dead.not_found() end
dead.remove(letter, "dead.dropped")
return true
