-- How far each subscription has got, for the checkpoint and for trimming.
-- Arguments: cursor
-- Result:    see `Survey`
local subscriptions, queue = use("subscriptions"), use("queue")
local watermark = tx.number("watermark")

-- The watermark's own entry stays, as the proof that the log is the one that Redis knows.
local needed_from, waiting = watermark, {}
local page = subscriptions.page(args.cursor, function(name, add)
  local finished = queue.finished_through(name)
  if finished < watermark then
    add({ subscriptions.get(name).incarnation, finished })
    needed_from = math.min(needed_from, finished + 1)
    local sub, oldest = subscriptions.get(name), queue.load(name, finished + 1)
    if oldest and queue.is_waiting(sub, oldest) then table.insert(waiting, { name, oldest.sequence }) end
  end
end)
tx.hook("log_needed", function(sequence) needed_from = math.min(needed_from, sequence) end)
local unburied = redis.call("ZRANGE", tx.key("unburied"), 0, 0, "WITHSCORES")[2]

tx.answer_early() -- a floor is purged to only after `record_upkeep`, which waits
return {
  taken = tx.text(tx.fence()),
  watermark = watermark,
  items = page.items,
  cursor = page.cursor,
  waiting = waiting,
  version = use("definitions").version("subscription"),
  checkpointed = tx.meta.checkpointed,
  needed_from = math.min(needed_from, tonumber(unburied) or math.huge),
  floor = tx.number("floor"),
  floor_age_ms = tx.now - tx.number("floor_at"),
  now = tx.now,
}
