-- A run has these artifacts, which are kept for as long as it is.
--   artifact_runs:SHA  set  such runs
local run_id, shas = ...
for _, sha in ipairs(shas) do
  local runs = tx.key("artifact_runs", sha)
  -- No sweep looks at an artifact that stays in use. Once in a batch is enough.
  for _, other in ipairs(tx.first(runs) and redis.call("SRANDMEMBER", runs, 3) or {}) do
    if not redis.call("ZSCORE", tx.key("runs"), other) then redis.call("SREM", runs, other) end
  end
  redis.call("SADD", runs, run_id)
end
