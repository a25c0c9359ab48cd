-- A run's record as it is read: with why it is stalled now, and with one of its failed tasks.
return function(run)
  use("stall").refresh(run)
  if run.counts.failed == 0 then return run end
  -- A copy, since another script of the batch may store the run.
  local summary = { failure = use("failure")(run) }
  for field, value in pairs(run) do
    summary[field] = value
  end
  return summary
end
