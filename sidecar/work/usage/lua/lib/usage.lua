-- Daily totals. A usage is a list of numbers; see `Usage`. A day is a count since 1970.
--   usage:DAY       hash    "<tenant>\n<subscription>\n<provider>\n<model>" -> a usage
--   usage_rows:DAY  sorted  the same names, for reading in order
--   usage_days      sorted  the days
-- They expire, where a timer would ring for ever at a sidecar that does not know it.
local DAY_MS, FIGURES, OTHER = 24 * 3600 * 1000, 7, "(other)"
local MOST_DETAILED_ROWS, MOST_ROWS = 25000, 50000 -- of a day
local usage = { DAY_MS = DAY_MS, COST = 1, CALLS = 2, SAVED = 6, UNPRICED = 7 }

function usage.sum(total, more)
  local sum = {}
  for i = 1, FIGURES do
    sum[i] = (total and total[i] or 0) + (more[i] or 0)
  end
  return sum
end

function usage.read(key, field)
  local packed = redis.call("HGET", key, field)
  return packed and cmsgpack.unpack(packed) or nil
end

local function name_of(...) return table.concat({ ... }, "\n") end

-- Where the usage of a row that the day does not have yet goes.
local function name_for_new(key, name, tenant)
  local count = redis.call("HLEN", key)
  if count < MOST_DETAILED_ROWS then return name end
  local rest = name_of(tenant, OTHER, OTHER, OTHER)
  if count < MOST_ROWS or redis.call("HEXISTS", key, rest) == 1 then return rest end
  return name_of(OTHER, OTHER, OTHER, OTHER)
end

local function list_row(day, name, keep_ms)
  local days, life_ms = tx.key("usage_days"), (day + 1) * DAY_MS + keep_ms - tx.now
  redis.call("ZADD", tx.key("usage_rows", day), 0, name)
  redis.call("PEXPIRE", tx.key("usage_rows", day), life_ms)
  redis.call("PEXPIRE", tx.key("usage", day), life_ms)
  if redis.call("ZADD", days, day, day) == 0 then return end
  for _, old in ipairs(redis.call("ZRANGE", days, 0, 9)) do
    if redis.call("EXISTS", tx.key("usage", old)) == 0 then redis.call("ZREM", days, old) end
  end
end

-- `row` is {tenant, subscription, provider, model}, and `at` a time.
function usage.add(row, more, at, keep_ms)
  local day, tenant = math.floor(at / DAY_MS), row.tenant or ""
  local key, name = tx.key("usage", day), name_of(tenant, row.subscription or "", row.provider, row.model)
  local total = usage.read(key, name)
  if not total then
    name = name_for_new(key, name, tenant)
    total = usage.read(key, name)
  end
  redis.call("HSET", key, name, cmsgpack.pack(usage.sum(total, more)))
  if not total then list_row(day, name, keep_ms) end
  tx.spend(15)
end

-- For the metrics, whose counters cannot go down.
function usage.measure(provider, more)
  local function count(metric, amount)
    if amount > 0 then tx.hook("counted", metric, amount, provider) end
  end
  count("cost_usd", more[usage.COST] / 1e9)
  count("saved_usd", more[usage.SAVED] / 1e9)
  count("unpriced_calls", more[usage.UNPRICED])
end

return usage
