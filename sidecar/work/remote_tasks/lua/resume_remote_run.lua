-- Serves the timer of a remote run whose reports wait for room on the link.
-- Arguments: timer
local id, region = string.match(args.timer, "^(.*)\n(.*)$")
tx.clear_timer("report_put_off", args.timer)
if use("regions").is_backed_up(region) then return use("remote_runs").put_off(id, region) end
use("remote_runs").call_reporter(id)
