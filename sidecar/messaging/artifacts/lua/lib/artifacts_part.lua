-- The `artifacts` of an ack. Its value is {uris (as JSON), shas}, which Python has checked.
local artifacts_part = {}

function artifacts_part.check() return true end

function artifacts_part.apply(value, ack)
  local pointer = ack.pointer
  pointer.artifacts = value.uris -- for the run to store with its task
  if pointer.generation then tx.hook("run_names_artifacts", pointer.run, value.shas) end
end

return artifacts_part
