-- Arguments: id, if_version
-- Result:    whether there is more on the agenda
local run = use("run").get(args.id)
if not run then return use("run").not_found(args.id) end
if not run:is_as_seen(args.if_version) then return end

use("agenda").stop(run, "cancelled")
return use("agenda").advance(run, true)
