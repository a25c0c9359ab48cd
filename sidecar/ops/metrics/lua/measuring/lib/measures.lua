-- What this batch has measured. It goes back to this sidecar alone, as {metric, value, labels...}.
-- The value of a metric whose name ends in "_seconds" is a list of durations in milliseconds; any other's is a count.
--   arrived:EDGE  string  when "<producer>\n<subscription>" last had an event
local ARRIVAL_MS = 3600 * 1000
local measures, taken, by_id, edges = {}, {}, {}, {}

local function series_of(metric, first, second)
  local id = metric .. "\n" .. (first or "") .. "\n" .. (second or "")
  local series = by_id[id]
  if not series then
    series = { metric, false, first, second }
    by_id[id], taken[#taken + 1] = series, series
    if #taken == 1 then tx.tell_self("measured", taken) end -- the reply is packed only at the batch's end
  end
  return series
end

function measures.observe(metric, ms, first, second)
  local series = series_of(metric, first, second)
  local values = series[2]
  if values then
    values[#values + 1] = ms
  else
    series[2] = { ms }
  end
end

function measures.count(metric, amount, first, second)
  local series = series_of(metric, first, second)
  series[2] = (series[2] or 0) + amount
end

function measures.arrival(producer, subscription)
  local edge = producer .. "\n" .. subscription
  local last = edges[edge]
    or redis.call("SET", tx.key("arrived", edge), tx.text(tx.now), "PX", tx.text(ARRIVAL_MS), "GET")
  edges[edge] = tx.now
  measures.count("arrivals", 1, producer, subscription)
  if last then measures.observe("inter_arrival_seconds", math.max(0, tx.now - last), producer, subscription) end
end

return measures
