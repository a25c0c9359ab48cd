-- An erasure also removes a report that has not left yet, and home must not wait for that for ever.
local run = ...
if not run.home or (run.home.is_reported and not tx.is_erased({ run = run.id })) then return end
local problem = "It was erased or has expired in the region " .. cjson.encode(tx.meta.region) .. "."
use("remote_runs").tell_home(run.home, nil, { outcome = { error = problem } })
