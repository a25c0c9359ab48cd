-- How much work each tenant has in each queue. A pointer's `counted` names the figure that it is part of.
--   loads:NAME         hash    tenant -> {backlog, in_flight}. In a fair queue, "" has the work without a tenant.
--   load_tenants:NAME  sorted  the same names, for listing
local loads = {}

local stored = use("queue_hash")(
  "loads",
  function() return { backlog = 0, in_flight = 0 } end,
  function(load) return load.backlog + load.in_flight == 0 end,
  function(name, tenant, is_kept)
    if is_kept then return redis.call("ZADD", tx.key("load_tenants", name), 0, tenant) end
    redis.call("ZREM", tx.key("load_tenants", name), tenant)
  end
)
loads.of = stored.get

local function figure_of(sub, pointer)
  if pointer.parked or not (pointer.tenant or sub.rules.fair) then return nil end
  return pointer.claim and pointer.claim.state == "claimed" and "in_flight" or "backlog"
end

-- For a pointer that is about to be stored or removed.
function loads.count(sub, pointer, is_removed)
  local before, after = pointer.counted, not is_removed and figure_of(sub, pointer) or nil
  if before == after then return end
  local load = stored.edit(sub.name, pointer.tenant or "")
  if before then load[before] = load[before] - 1 end
  if after then load[after] = load[after] + 1 end
  pointer.counted = after
  if before == "in_flight" or after == "in_flight" then use("turns").room_changed(sub, pointer.tenant or "") end
end

function loads.tenants_after(name, after, count)
  return redis.call("ZRANGE", tx.key("load_tenants", name), "(" .. after, "+", "BYLEX", "LIMIT", 0, count)
end

function loads.clear(name)
  stored.clear(name)
  redis.call("UNLINK", tx.key("load_tenants", name))
end

return loads
