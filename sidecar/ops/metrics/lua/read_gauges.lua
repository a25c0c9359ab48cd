-- The namespace's gauges, for the first subscriptions and budgets by name.
-- Arguments: cursor
-- Result:    a page of {metric, value, labels}
local MOST_NAMES = 200
local read = {}

function read.subscription(name, add)
  local sub = use("subscriptions").get(name)
  local status = use("status")(sub)
  add("backlog", status.backlog, name)
  add("backlog_age_seconds", status.oldest_age_ms / 1000, name)
  add("in_flight", status.in_flight, name)
  add("parked", status.parked, name)
  add("suspended", status.suspended, name)
  add("capped_events", status.capped, name)
  add("dead_letters", status.dead, name)
  add("paused", sub.paused and 1 or 0, name)
end

function read.budget(name, add)
  local budget = use("budget")(name)
  add("budget_waiting", budget.line.size, name)
  for dimension, remaining in pairs(budget:remaining()) do
    add("budget_remaining", remaining, name, dimension)
    add("budget_burst", budget.limits[dimension].burst, name, dimension)
  end
end

function read.totals(_, add)
  for _, state in ipairs({ "running", "stalled" }) do
    add("runs", redis.call("ZCARD", tx.key("runs", state)), state)
  end
  add("capped", redis.call("ZCARD", tx.key("runs", "capped")), "run")
  add("capped", redis.call("ZCARD", tx.key("capped_tenants")), "tenant")
  add("jobs_open", redis.call("ZCARD", tx.key("jobs", "open")))
end

local sources = { { "totals" } }
for _, kind in ipairs({ "subscription", "budget" }) do
  for _, name in ipairs(redis.call("ZRANGE", tx.key("names", kind), 0, MOST_NAMES - 1)) do
    table.insert(sources, { kind, name })
  end
end
return use("pages").of_list(sources, args.cursor, function(source, add)
  read[source[1]](source[2], function(metric, value, ...) add({ metric, value, { ... } }) end)
end)
