-- The namespace's gauges, for the first subscriptions and budgets by name.
-- Result: {{metric, value, labels}, ...}
local MOST_NAMES = 200
local gauges = {}

local function add(metric, value, ...) gauges[#gauges + 1] = { metric, value, { ... } } end

local function first_names(kind)
  local names = redis.call("HKEYS", tx.key("records", kind))
  table.sort(names)
  return { unpack(names, 1, math.min(#names, MOST_NAMES)) }
end

for _, name in ipairs(first_names("subscription")) do
  local sub = use("subscriptions").get(name)
  local status = use("status")(sub)
  add("backlog", status.backlog, name)
  add("backlog_age_seconds", status.oldest_age_ms / 1000, name)
  add("in_flight", status.in_flight, name)
  add("parked", status.parked, name)
  add("dead_letters", status.dead, name)
  add("paused", sub.paused and 1 or 0, name)
end

for _, name in ipairs(first_names("budget")) do
  local budget = use("budget")(name)
  add("budget_waiting", budget.line.size, name)
  for dimension, remaining in pairs(budget:remaining()) do
    add("budget_remaining", remaining, name, dimension)
    add("budget_burst", budget.limits[dimension].burst, name, dimension)
  end
end

for _, state in ipairs({ "running", "stalled" }) do
  add("runs", redis.call("ZCARD", tx.key("runs", state)), state)
end
add("jobs_open", redis.call("ZCARD", tx.key("jobs", "open")))
return gauges
