-- Arguments: name, token, ttl_ms (else as it was acquired)
-- Result:    {token, fence, expires_at, left_ms}
local lease = use("lease")(args.name)
local holder = lease:holder(args.token)
local grant = holder and lease:hold(holder, args.ttl_ms or holder.ttl_ms)
lease:advance()
return grant or tx.refuse("lease_lost")
