local region, warnings = ...
local MOST = 20
local key = tx.key("one_sided", region)
for _, text in ipairs(redis.call("ZRANGE", key, 0, MOST - 1)) do
  table.insert(warnings, text)
end
local more = redis.call("ZCARD", key) - MOST
local rest = "Further spaces that are global only here or only in %s: %d."
if more > 0 then table.insert(warnings, string.format(rest, region, more)) end
