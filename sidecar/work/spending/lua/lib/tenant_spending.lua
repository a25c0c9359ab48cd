-- What tenants have spent, and their caps.
--   spent:MONTH          hash    tenant -> {month, day (the last on which it spent), today (what it spent then)}
--   spenders:MONTH       sorted  the same names, for listing
--   capped_tenants       sorted  names
--   capped_tenant_terms  hash    tenant -> {limit, per, ends_at}: the cap that it has reached
local periods, usage = use("periods"), use("usage")
local CAPPED, TERMS = tx.key("capped_tenants"), tx.key("capped_tenant_terms")
local tenants = { CAPPED = CAPPED }

local function own_cap(name)
  local text = use("definitions").get("tenant", name)
  return text and cjson.decode(text).max_cost
end

-- {limit, per}, if it has one.
function tenants.cap(name)
  local cap = own_cap(name) or own_cap("*")
  return cap and { limit = math.floor(cap.usd * 1e9 + 0.5), per = cap.per }
end

-- In the present day or month.
function tenants.spent(name, per)
  local spent = usage.read(tx.key("spent", (periods.month(tx.now))), name)
  if not spent then return 0 end
  return per == "month" and spent.month or spent.day == periods.day(tx.now) and spent.today or 0
end

function tenants.add(name, cost, at)
  local day, month, ends_at = periods.day(at), periods.month(at)
  local key, names = tx.key("spent", month), tx.key("spenders", month)
  local before = usage.read(key, name)
  local spent = before or { month = 0, day = 0 }
  if day > spent.day then
    spent.day, spent.today = day, 0
  end
  spent.month, spent.today = spent.month + cost, spent.today + (day == spent.day and cost or 0)
  redis.call("HSET", key, name, cmsgpack.pack(spent))
  if before then return end
  redis.call("ZADD", names, 0, name)
  redis.call("PEXPIRE", key, ends_at + usage.DAY_MS - tx.now)
  redis.call("PEXPIRE", names, ends_at + usage.DAY_MS - tx.now)
end

function tenants.names_after(after, count)
  local key = tx.key("spenders", (periods.month(tx.now)))
  return redis.call("ZRANGE", key, "(" .. after, "+", "BYLEX", "LIMIT", 0, count)
end

-- It ends with the period or a higher cap, although `lift` may come later. The second result is the period's end.
function tenants.is_capped(name)
  local reached = usage.read(TERMS, name)
  local cap = reached and reached.ends_at > tx.now and tenants.cap(name)
  return cap and cap.per == reached.per and cap.limit <= reached.limit or false, reached and reached.ends_at
end

function tenants.mark_capped(name, cap)
  local _, ends_at = periods[cap.per](tx.now)
  redis.call("HSET", TERMS, name, cmsgpack.pack({ limit = cap.limit, per = cap.per, ends_at = ends_at }))
  redis.call("ZADD", CAPPED, 0, name)
  return ends_at
end

-- True if it was marked.
function tenants.unmark(name)
  redis.call("HDEL", TERMS, name)
  return redis.call("ZREM", CAPPED, name) == 1
end

return tenants
