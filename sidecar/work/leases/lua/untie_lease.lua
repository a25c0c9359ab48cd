-- Serves the timer for a tie that the end of its delivery had no time for.
-- Arguments: tie ("<token> <name>")
local token, name = string.match(args.tie, "^(%S+) (.*)$")
tx.clear_timer("untie", args.tie)
use("lease_ties").untie(name, token)
return true
