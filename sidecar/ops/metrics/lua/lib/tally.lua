-- Add one sidecar's tally to the minute's, and note the backlog of the subscriptions that have moved.
--   signals:MINUTE  hash  "<metric>\n<labels>\n<part>" -> amount; since -> when the first came
--   backlogs:NAME   list  "<time> <backlog>", oldest first
-- A tally is {fields = {{field, amount}, ...}, subscriptions}.
local KEEP_MS, MOST_FIELDS = 62 * 60 * 1000, 10000
local SAMPLE_MS, MOST_SAMPLES = 5000, 180

local function sample_backlog(name)
  local samples = tx.key("backlogs", name)
  -- The newest sample is replaced until the one before it is old enough, so the list always ends with the latest.
  local before = redis.call("LINDEX", samples, -2)
  if before and tx.now - tonumber(string.match(before, "^%d+")) < SAMPLE_MS then redis.call("RPOP", samples) end
  redis.call("RPUSH", samples, tx.text(tx.now) .. " " .. tx.text(use("queue").backlog(name)))
  redis.call("LTRIM", samples, -MOST_SAMPLES, -1)
  redis.call("PEXPIRE", samples, KEEP_MS)
end

return function(tally)
  local minute = tx.key("signals", tx.text(math.floor(tx.now / 60000)))

  if redis.call("HSETNX", minute, "since", tx.text(tx.now)) == 1 then redis.call("PEXPIRE", minute, KEEP_MS) end
  local has_room = redis.call("HLEN", minute) < MOST_FIELDS
  for _, field in ipairs(tally.fields) do
    if has_room or redis.call("HEXISTS", minute, field[1]) == 1 then
      redis.call("HINCRBY", minute, field[1], field[2])
    end
  end

  for _, name in ipairs(tally.subscriptions) do
    if use("subscriptions").get(name) then sample_backlog(name) end
  end
end
