-- Applies the message "task_cancel": {id (of the remote run), round}. An archived one has nothing left to cancel.
local function apply(cancel, from)
  local run = use("run").get(cancel.id)
  if not (run and run.home and run.home.region == from.region and run.home.round == cancel.round) then return end
  run.home.is_recalled = run.home.is_recalled or run.state == "running"
  use("agenda").stop(run, "cancelled")
  use("agenda").advance(run)
end

return { apply = apply }
