-- The `artifacts` of an ack. Its value is {uris (as JSON), shas}, which Python has checked.
--   artifact_runs:SHA  set  the runs with a task that has this artifact
local artifacts_part = {}

function artifacts_part.check() return true end

function artifacts_part.apply(value, ack)
  local pointer = ack.pointer
  pointer.artifacts = value.uris -- for the run to store with its task
  local run = pointer.generation and use("queue").head(pointer).run
  if not run then return end
  for _, sha in ipairs(value.shas) do
    redis.call("SADD", tx.key("artifact_runs", sha), run)
  end
end

return artifacts_part
