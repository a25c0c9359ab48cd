-- Put pointers to new log entries into their queues, and move the watermark. A known sequence is left alone.
-- Arguments: entries (see `Admission`); version (of the definitions that they were matched against);
--            outbox (the item that they came from); through (the log has no others up to here);
--            partial (the entries have more subscriptions than these); term (from the first partial call)
-- Result:    see `Admitted`
-- A partial call stages its pointers and leaves the entries unadmitted. So none is dispatched before a last call has
-- admitted them, and until then any sidecar can start over without queueing an event twice.
local subscriptions, queue = use("subscriptions"), use("queue")
local GAP_MS, MOST_PASSED = 100, 2000
local UNREADABLE = { name = "sidecar.log", incarnation = "" }
local above = tx.key("admitted")

local function fingerprint(entry) return entry.key .. " " .. tx.text(entry.checksum) end

if args.version ~= use("definitions").version("subscription") then return tx.refuse("stale_definitions") end
local term = tx.meta.term or ""
if (args.term or term) ~= term then return tx.refuse("stale_definitions") end -- Redis may have lost the first parts
local top = tx.number("top")
for _, entry in ipairs(args.entries) do
  if entry.sequence == top and tx.meta.top_key and fingerprint(entry) ~= tx.meta.top_key then
    tx.set("state", "cut")
    return tx.refuse("backend_unavailable", "The log has been cut and written over; /readyz says what to do.")
  end
end

local function enqueue(entry, watermark)
  if not entry.head then return use("dead").create(UNREADABLE, entry, "This entry of the log is not an event.") end
  if entry.to then
    local sub = subscriptions.get(entry.to.subscription)
    if sub and sub.incarnation == entry.to.incarnation then queue.add(sub, entry) end
    return
  end
  -- The agent on record is the event's own, whichever sidecar admits it.
  if not args.partial then queue.audit_event("event.published", entry.agent, "", entry) end
  if tx.meta.wait_shapes and not args.partial then tx.hook("logged", entry, watermark) end
  for _, name in ipairs(entry.subscriptions) do
    local sub = subscriptions.get(name)
    -- At or below `live_after`, the entry is the back-fill's to deliver.
    if entry.sequence > sub.live_after then queue.add(sub, entry, args.partial) end
  end
end

local function raise_top(sequence, key)
  if sequence <= tx.number("top") then return end
  tx.set("top", sequence)
  tx.set("top_key", key)
  tx.set("top_admitted_at", tx.now)
end

local before = tx.number("watermark")
local watermark, has_gap = before, top > before
local covered, newest = 0, nil
for index, entry in (args.partial and ipairs or tx.in_time)(args.entries) do
  covered = index
  if entry.sequence > watermark and not (has_gap and redis.call("ZSCORE", above, entry.sequence)) then
    enqueue(entry, watermark)
    if not newest or entry.sequence > newest.sequence then newest = entry end
    if entry.sequence == watermark + 1 and not args.partial then
      watermark = entry.sequence
    elseif not args.partial then
      raise_top(entry.sequence, fingerprint(entry)) -- at once, since only a gap makes an admit look above
      redis.call("ZADD", above, entry.sequence, entry.sequence)
      has_gap = true
    end
  end
  for _, name in ipairs(entry.subscriptions) do
    queue.wake(name)
  end
end

if newest then raise_top(newest.sequence, fingerprint(newest)) end
local is_through = covered == #args.entries
watermark = math.max(watermark, is_through and args.through or 0)
raise_top(watermark, nil)
if has_gap then
  redis.call("ZREMRANGEBYSCORE", above, "-inf", watermark)
  -- What is left above still counts as a gap, so the next admit or a catch-up goes on with it.
  for _ = 1, MOST_PASSED do
    if redis.call("ZREM", above, watermark + 1) == 0 then break end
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
elseif watermark > before or args.partial or not tx.meta.gap_since then
  tx.set("gap_since", tx.now)
  tx.chore("catch_up", "", tx.now + GAP_MS)
end

if args.outbox and is_through then use("outbox").clear(args.outbox) end
tx.answer_early() -- the log has the entries, so a lost admit is done again
return { watermark, covered, newest ~= nil, term }
