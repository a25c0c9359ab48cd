-- A run has these artifacts, which are kept for as long as it is.
--   artifact_runs:SHA  set  such runs
local run_id, shas = ...
for _, sha in ipairs(shas) do
  redis.call("SADD", tx.key("artifact_runs", sha), run_id)
end
