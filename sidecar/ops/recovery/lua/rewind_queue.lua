-- Drop a queue's pointers to what the log may have lost, then have it back-filled up to the log's tail.
-- Arguments: token, name, first, trusted, tail (sequences); after (where to start, if Redis itself does not know)
-- Result:    the sequence that the back-fill starts after; nil if there is more to drop first
local recovery, subscriptions, queue = use("recovery"), use("subscriptions"), use("queue")
local AT_ONCE = 500
if not recovery.is_current(args.token) then return recovery.superseded() end
local sub, unsettled = subscriptions.get(args.name), tx.key("unsettled", args.name)

-- A gap that was open at the loss has not been admitted, so the back-fill must start below it.
local admitted = math.min(args.trusted, tx.number("watermark"))
-- An offloaded pointer does not need the log, but the log may give a sequence above `trusted` to another event.
local offloaded = queue.OFFLOADED
local ranges = { { 0, args.first - 1 }, { args.trusted + 1, offloaded }, { offloaded + args.trusted + 1, "+inf" } }
for _, range in ipairs(ranges) do
  local doomed = redis.call("ZRANGE", unsettled, range[1], range[2], "BYSCORE", "LIMIT", 0, AT_ONCE)
  for _, sequence in tx.in_time(doomed) do
    use("deliveries").cancel(sub, queue.load(sub.name, sequence))
  end
  if #doomed > 0 then return nil end
end

local after = args.after or math.min(admitted, subscriptions.backfill_cursor(sub.name) or admitted)
after = math.max(after, math.min(sub.start_after, args.trusted))
sub.start_after, sub.live_after = math.min(sub.start_after, args.trusted), args.tail
for _, period in ipairs(sub.earlier or {}) do
  period.through = math.min(period.through, args.trusted)
end
sub = subscriptions.save(sub)

redis.call("HDEL", tx.key("backfills"), sub.name)
if after >= args.tail then redis.call("UNLINK", tx.key("finished", sub.name)) end
subscriptions.start_backfill(sub, after)
tx.timer("queue", sub.name, tx.now)
tx.hook("queue_renewed", sub)
return after
