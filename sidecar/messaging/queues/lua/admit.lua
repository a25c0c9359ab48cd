-- Put pointers to new log entries into their queues, and move the watermark. A known sequence is left alone.
-- Arguments: entries (see `Admission`); version (of the definitions that they were matched against);
--            outbox (the item that they came from); through (the log has no others up to here)
-- Result:    the watermark
local subscriptions, queue = use("subscriptions"), use("queue")
local GAP_MS = 100
local UNREADABLE = { name = "sidecar.log", incarnation = "" }
local above = tx.key("admitted")

local function fingerprint(entry) return entry.key .. " " .. tx.text(entry.checksum) end

if args.version ~= use("definitions").version("subscription") then return tx.refuse("stale_definitions") end
for _, entry in ipairs(args.entries) do
  if entry.sequence == tx.number("top") and tx.meta.top_key and fingerprint(entry) ~= tx.meta.top_key then
    tx.set("state", "cut")
    return tx.refuse("backend_unavailable", "The log has been cut and written over; /readyz says what to do.")
  end
end

local function enqueue(entry)
  if not entry.head then return use("dead").create(UNREADABLE, entry, "This entry of the log is not an event.") end
  if entry.to then
    local sub = subscriptions.get(entry.to.subscription)
    if sub and sub.incarnation == entry.to.incarnation then queue.add(sub, entry) end
    return
  end
  -- The agent on record is the event's own, whichever sidecar admits it.
  tx.audit_json("event.published", entry.agent, queue.audit_fields(entry))
  for _, name in ipairs(entry.subscriptions) do
    local sub = subscriptions.get(name)
    -- At or below `live_after`, the entry is the back-fill's to deliver.
    if entry.sequence > sub.live_after then queue.add(sub, entry) end
  end
end

local function raise_top(sequence, key)
  if sequence <= tx.number("top") then return end
  tx.set("top", sequence)
  tx.set("top_key", key)
  tx.set("top_admitted_at", tx.now)
end

local before = tx.number("watermark")
local watermark, has_gap = before, tx.number("top") > before
for _, entry in ipairs(args.entries) do
  if entry.sequence > watermark and not (has_gap and redis.call("ZSCORE", above, entry.sequence)) then
    enqueue(entry)
    raise_top(entry.sequence, fingerprint(entry))
    if entry.sequence == watermark + 1 then
      watermark = entry.sequence
    else
      redis.call("ZADD", above, entry.sequence, entry.sequence)
      has_gap = true
    end
  end
  for _, name in ipairs(entry.subscriptions) do
    queue.wake(name)
  end
end

watermark = math.max(watermark, args.through or 0)
raise_top(watermark, nil)
if has_gap then
  redis.call("ZREMRANGEBYSCORE", above, "-inf", watermark)
  while redis.call("ZREM", above, watermark + 1) == 1 do
    watermark = watermark + 1
  end
end
if watermark > before then
  tx.set("watermark", watermark)
  if redis.call("EXISTS", tx.key("staging")) == 1 then use("placing").resume_all() end
end

-- Concurrent publishers open and close gaps all the time, so only one that has stood for a while is worth a catch-up.
if watermark >= tx.number("top") then
  if tx.meta.gap_since then tx.set("gap_since", nil) end
elseif watermark > before or not tx.meta.gap_since then
  tx.set("gap_since", tx.now)
  tx.chore("catch_up", "", tx.now + GAP_MS)
end

if args.outbox then use("outbox").clear(args.outbox) end
return watermark
