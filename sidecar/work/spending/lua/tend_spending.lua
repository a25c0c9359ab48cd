-- Serves the timers "expired", "held CAP", "tenant NAME" and "tenants".
-- Arguments: name, keep_ms
-- Result:    whether there is more to do now
-- The meta hash has `caps_reviewed`, the capped tenant up to which a change of the default cap has been applied.
local AT_ONCE, GRACE_MS = 100, 3000
local caps, reservations, usage = use("caps"), use("reservations"), use("usage")
local tend = {}

local function charge_as_estimated(id, reservation, line)
  local bill, owner = reservation, reservation.owner
  reservations.remove(id, reservation)
  bill.usage, bill.at = { reservation.estimate, 1 }, tx.now
  use("charge")(bill, line, args.keep_ms)
  local days = owner.region and 365 or 1 -- the true cost may be behind a partition
  redis.call("SET", tx.key("estimated", id), cmsgpack.pack(bill), "PX", days * usage.DAY_MS)
  tx.hook("counted", "estimated_usd", reservation.estimate / 1e9, bill.provider)
  local usd = reservation.estimate / 1e9
  tx.audit("usage.estimated", { run = owner.run, task = owner.task, tenant = owner.tenant, usd = usd })
end

function tend.expired()
  local due = redis.call("ZRANGE", reservations.DUE, "-inf", tx.now, "BYSCORE", "LIMIT", 0, AT_ONCE)
  for _, id in tx.in_time(due) do
    local reservation = reservations.get(id)
    if reservation.graced then
      local line = use("owners").line_of(reservation.owner)
      -- The script runs again once the run is back from the archive. Should that fail, the others go first.
      if not line then return reservations.keep(id, reservation, 0) end
      charge_as_estimated(id, reservation, line)
    else
      -- Redis may have been away until just now, so that a live sidecar could not renew.
      reservation.graced = true
      reservations.keep(id, reservation, GRACE_MS)
    end
  end
  tx.clear_timer("spending", args.name)
  local next_due = redis.call("ZRANGE", reservations.DUE, 0, 0, "WITHSCORES")[2]
  if next_due then tx.timer("spending", args.name, tonumber(next_due)) end
  return false
end

function tend.held(cap_id)
  tx.clear_timer("spending", args.name)
  return caps.offer_held(cap_id)
end

function tend.tenant(name)
  caps.review_tenant(name)
  return false
end

function tend.tenants()
  local after = "(" .. (tx.meta.caps_reviewed or "")
  local names = redis.call("ZRANGE", use("tenant_spending").CAPPED, after, "+", "BYLEX", "LIMIT", 0, AT_ONCE)
  for _, name in tx.in_time(names) do
    caps.review_tenant(name)
    tx.set("caps_reviewed", name)
  end
  if names[1] then return true end
  tx.set("caps_reviewed", nil)
  tx.clear_timer("spending", args.name)
  return false
end

local kind, subject = string.match(args.name, "^(%a+) ?(.*)")
return tend[kind](subject)
