-- Note what was done about the stores while the audit trail was at `position`.
-- Arguments: position; sample (their sizes, as JSON); or else dropped (how many of the trail's blocks)
local MOST_SAMPLES = 100 -- a little over a day's
if args.sample then
  redis.call("RPUSH", tx.key("store_samples"), args.sample)
  redis.call("LTRIM", tx.key("store_samples"), -MOST_SAMPLES, -1)
  tx.set("sampled_at", tx.now)
  tx.set("sampled_position", args.position)
else
  tx.set("trimmed_position", args.position)
  if args.dropped > 0 then tx.audit("store.dropped", { store = "audit", blocks = args.dropped }) end
end
return true
