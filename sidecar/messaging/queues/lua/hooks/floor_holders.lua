-- Name the subscriptions whose backlogs reach furthest back into the log.
local cursor, report = ...
local lowest = tx.number("watermark")
report(use("subscriptions").page(cursor, function(name, add)
  local finished = use("queue").finished_through(name)
  if finished >= lowest then return end
  lowest = finished
  add({ lowest + 1, "the backlog of subscription " .. cjson.encode(name) .. ", from sequence " .. tx.text(lowest + 1) })
end))
