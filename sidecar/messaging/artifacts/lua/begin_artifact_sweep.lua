-- Arguments: every_ms
-- Result:    {finished_through (by every subscription), watermark}; nil if the last sweep is too recent
if math.abs(tx.now - tx.number("artifacts_swept_at")) < args.every_ms then return nil end
tx.set("artifacts_swept_at", tx.now)

local finished = tx.number("watermark")
for _, name in ipairs(use("subscriptions").names()) do
  finished = math.min(finished, use("queue").finished_through(name))
end
return { finished_through = finished, watermark = tx.number("watermark") }
