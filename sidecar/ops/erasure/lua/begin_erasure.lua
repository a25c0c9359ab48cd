-- Arguments: id, run, tenant, spaces
-- Result:    the erasure
local MOST, RESUME_MS = 20, 5000 -- every pointer that is queued or settled is held against each of them
if #use("erasure").ids_in_force() >= MOST then
  return tx.refuse("too_many_erasures", MOST .. " erasures are under way, which is the limit. Wait for one to end.")
end

local erasure = use("erasure").create(args)
erasure:begin(tx.agent, RESUME_MS)
erasure:set_in_force(true)
if erasure.run then
  erasure:note("runs", erasure.run, redis.call("ZSCORE", tx.key("runs"), erasure.run) or 0)
end
return erasure
