-- A subscription's queue: pointers into the log, each of them ready, delayed or claimed.
--   pointers:NAME   hash    sequence -> {sequence, key, head, size, origin, queued_at, attempts, tries, claim}
--   unsettled:NAME  sorted  every sequence
--   ready:NAME      sorted  sequences in order of dispatch
--   delayed:NAME    sorted  sequences by when they become ready
--   claimed:NAME    sorted  sequences by when their claim runs out
local subscriptions = use("subscriptions")
local TOPIC_PREFIX, HINTED = "queue:", 16
local queue = {}

function queue.load(name, sequence)
  local packed = redis.call("HGET", tx.key("pointers", name), sequence)
  return packed and cmsgpack.unpack(packed) or nil
end

function queue.save(name, pointer) redis.call("HSET", tx.key("pointers", name), pointer.sequence, cmsgpack.pack(pointer)) end

-- How many deliveries a claim could make now.
function queue.dispatchable(name)
  local sub = subscriptions.get(name)
  if not sub or sub.paused then return 0 end
  return redis.call("ZCARD", tx.key("ready", name))
end

function queue.name_in_topic(topic) return string.match(topic, "^" .. TOPIC_PREFIX .. "(.+)") end

local function wake_if_dispatchable(name)
  local count = queue.dispatchable(name)
  if count == 0 then return end
  -- While the queue is short its callers are waiting, and the wake is worth loading with the payloads.
  local hint = count <= HINTED and redis.call("ZRANGE", tx.key("ready", name), 0, -1) or nil
  for i, sequence in ipairs(hint or {}) do hint[i] = tonumber(sequence) end
  tx.wake(TOPIC_PREFIX .. name, count, hint)
end

-- Every script calls this for each queue that it touches, even if it changed nothing: an earlier wake may be lost.
function queue.wake(name) tx.finally(TOPIC_PREFIX .. name, wake_if_dispatchable, name) end

-- Make a pointer that is neither ready, delayed nor claimed one of the first two.
function queue.offer(sub, pointer, delay_ms)
  if delay_ms > 0 then
    redis.call("ZADD", tx.key("delayed", sub.name), tx.now + delay_ms, pointer.sequence)
    tx.timer("queue", sub.name, tx.now + delay_ms)
  else
    redis.call("ZADD", tx.key("ready", sub.name), pointer.sequence, pointer.sequence)
  end
  queue.wake(sub.name)
end

-- The opposite of `offer`.
function queue.withdraw(sub, pointer)
  redis.call("ZREM", tx.key("ready", sub.name), pointer.sequence)
  redis.call("ZREM", tx.key("delayed", sub.name), pointer.sequence)
end

-- Take the next ready pointer.
function queue.pop(sub)
  local sequence = redis.call("ZPOPMIN", tx.key("ready", sub.name))[1]
  return sequence and queue.load(sub.name, sequence)
end

-- `entry` is {sequence, key, head, size, to}. Adding it again changes nothing.
function queue.add(sub, entry)
  if redis.call("ZADD", tx.key("unsettled", sub.name), entry.sequence, entry.sequence) == 0 then return end
  local pointer = {
    sequence = entry.sequence,
    key = entry.key,
    head = entry.head,
    size = entry.size,
    origin = entry.to and entry.to.origin,
    queued_at = tx.now,
    attempts = 0,
    tries = 0,
  }
  queue.save(sub.name, pointer)
  queue.offer(sub, pointer, 0)
  tx.hook("admitted", sub, pointer)
end

-- Forget a pointer that is neither ready, delayed nor claimed.
function queue.remove(sub, pointer)
  redis.call("HDEL", tx.key("pointers", sub.name), pointer.sequence)
  redis.call("ZREM", tx.key("unsettled", sub.name), pointer.sequence)
  queue.wake(sub.name)
end

-- Make ready what has waited long enough.
function queue.promote(sub, at_most)
  local delayed = tx.key("delayed", sub.name)
  local due = redis.call("ZRANGE", delayed, "-inf", tx.now, "BYSCORE", "LIMIT", 0, at_most)
  for _, sequence in ipairs(due) do
    redis.call("ZREM", delayed, sequence)
    queue.offer(sub, queue.load(sub.name, sequence), 0)
  end
end

function queue.destroy(name)
  for _, kind in ipairs({ "pointers", "unsettled", "ready", "delayed", "claimed", "finished" }) do
    redis.call("UNLINK", tx.key(kind, name))
  end
  redis.call("HDEL", tx.key("backfills"), name)
  tx.clear_timer("queue", name)
  tx.clear_timer("backfill", name)
end

-- The subscription is done with every sequence up to this one.
function queue.finished_through(name)
  local oldest = redis.call("ZRANGE", tx.key("unsettled", name), 0, 0)[1]
  return math.min(tx.number("watermark"), oldest and oldest - 1 or math.huge, subscriptions.backfill_cursor(name) or math.huge)
end

-- The attributes of a log entry, pointer or dead letter: {event (its id), type, producer, run, task, subject, ...}.
-- They are stored as JSON, since the usual handoff only passes them on.
function queue.head(pointer) return pointer.head and cjson.decode(pointer.head) or {} end

-- What a recovery knows a finished entry by. The event's id is part of it, because a cut log reuses sequences.
function queue.mark(pointer) return tx.text(pointer.sequence) .. " " .. queue.head(pointer).event end

function queue.audit_fields(pointer)
  local sequence = '"sequence":' .. tx.text(pointer.sequence)
  return pointer.head and sequence .. "," .. string.sub(pointer.head, 2, -2) or sequence
end

function queue.audit(action, name, pointer, attempt, agent)
  local fields = '"subscription":' .. cjson.encode(name) .. (attempt and ',"attempt":' .. tx.text(attempt) or "")
  tx.audit_json(action, agent, fields .. "," .. queue.audit_fields(pointer))
end

return queue
