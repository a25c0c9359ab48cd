-- Arguments: every_ms
-- Result:    the watermark; nil if the last sweep is too recent
if math.abs(tx.now - tx.number("artifacts_swept_at")) < args.every_ms then return nil end
tx.set("artifacts_swept_at", tx.now)
return tx.number("watermark")
