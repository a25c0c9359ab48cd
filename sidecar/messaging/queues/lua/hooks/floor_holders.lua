-- Name the subscription whose backlog reaches furthest back into the log.
local report = ...
local lowest, holder = tx.number("watermark"), nil
for _, name in ipairs(use("subscriptions").names()) do
  local finished = use("queue").finished_through(name)
  if finished < lowest then
    lowest, holder = finished, name
  end
end
if holder then
  report("the backlog of subscription " .. cjson.encode(holder) .. ", from sequence " .. tx.text(lowest + 1), lowest + 1)
end
