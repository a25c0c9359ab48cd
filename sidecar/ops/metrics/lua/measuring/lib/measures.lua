-- What this batch has measured. It goes back to this sidecar alone, as {metric, value, labels...}.
-- A metric whose name ends in "_seconds" is a duration, given in milliseconds; any other is a count.
--   arrived:EDGE  string  when "<producer>\n<subscription>" last had an event
local ARRIVAL_MS = 3600 * 1000
local measures, taken, counts, edges = {}, {}, {}, {}

function measures.observe(...)
  taken[#taken + 1] = { ... }
  if #taken == 1 then tx.tell_self("measured", taken) end -- the reply is packed only at the batch's end
end

function measures.count(metric, amount, first, second)
  local id = metric .. "\n" .. (first or "") .. "\n" .. (second or "")
  if counts[id] then
    counts[id][2] = counts[id][2] + amount
  else
    measures.observe(metric, amount, first, second)
    counts[id] = taken[#taken]
  end
end

function measures.arrival(producer, subscription)
  local edge = producer .. "\n" .. subscription
  local last = edges[edge] or redis.call("SET", tx.key("arrived", edge), tx.now, "PX", ARRIVAL_MS, "GET")
  edges[edge] = tx.now
  measures.count("arrivals", 1, producer, subscription)
  if last then measures.observe("inter_arrival_seconds", math.max(0, tx.now - last), producer, subscription) end
end

return measures
