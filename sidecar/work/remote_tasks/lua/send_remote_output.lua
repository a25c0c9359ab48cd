-- Arguments: id, created, output (see `Said`), from and to (cursors)
-- Result:    false if another sidecar has been first, or there is no room
local run = use("run").get(args.id)
if not (run and run.created == args.created and run.home.cursor == args.from) then return false end
if use("regions").is_backed_up(run.home.region) then return false end
local said = run.home.said or 0
run.home.cursor, run.home.said = args.to, said + #args.output
run:save()
if args.output[1] then use("remote_runs").report(run, { output = args.output, said = said }) end
use("remote_runs").stand_by(run.id)
return true
