-- Result: {head (where the chain ends, unless nothing was written yet), now}
local packed = redis.call("GET", tx.key("audit_head"))
return { head = packed and cmsgpack.unpack(packed) or nil, now = tx.now }
