-- What a remote run has yet to send home. Serves its timer, which stays until the outcome has gone.
-- Arguments: id
-- Result:    see `Unsent`; nil if there is nothing
local runs = use("run")
local run = runs.get(args.id)
if not run and runs.stub(args.id) then return runs.not_found(args.id) end
local has_outcome = run and run.home and run.state ~= "running" and not run.home.is_reported
if not has_outcome then tx.clear_timer("remote_run", args.id) end
if not (run and run.home) or run.home.is_reported then return nil end

local home = run.home
if use("regions").is_backed_up(home.region) then return use("remote_runs").put_off(run.id, home.region) end
local unsent = { created = run.created, path = run.output and run.output.path, cursor = home.cursor }
if has_outcome then
  unsent.version, unsent.artifacts = run:version(), redis.call("HGET", run:key("artifacts"), home.task) or nil
  unsent.size = redis.call("HSTRLEN", run:key("results"), home.task) + redis.call("HSTRLEN", run:key("data"), "")
end
return unsent
