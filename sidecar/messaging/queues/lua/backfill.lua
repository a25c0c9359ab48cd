-- Queue a stretch of the log for one subscription, if its back-fill still stands where the caller began to read.
-- Arguments: name; except in a first call, which only asks: incarnation, cursor, through, entries
-- Result:    {text (the subscription), cursor} while there is more to do, else nil
local subscriptions, queue = use("subscriptions"), use("queue")
local RESUME_MS = 4000
local sub = subscriptions.get(args.name)
local cursor = sub and subscriptions.backfill_cursor(sub.name)

if cursor and sub.incarnation == args.incarnation and cursor == args.cursor then
  -- After a recovery, this set holds what the audit trail shows as finished.
  local finished = tx.key("finished", sub.name)
  for _, entry in ipairs(args.entries) do
    if redis.call("SREM", finished, queue.mark(entry)) == 0 then queue.add(sub, entry) end
  end
  cursor = args.through
  if cursor < sub.live_after then
    redis.call("HSET", tx.key("backfills"), sub.name, cursor)
  else
    cursor = nil
    redis.call("HDEL", tx.key("backfills"), sub.name)
    redis.call("UNLINK", finished)
  end
  use("placing").resume(sub.name)
  queue.wake(sub.name)
end

tx.clear_timer("backfill", args.name)
if cursor then
  tx.chore("backfill", args.name, tx.now + RESUME_MS)
  return { text = sub.text, cursor = cursor }
end
