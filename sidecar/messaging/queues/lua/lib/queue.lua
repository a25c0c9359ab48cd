-- A subscription's queue: pointers into the log. Each is `ready`, delayed, claimed, parked, capped, or held back by `placing`.
--   pointers:NAME   hash    sequence -> {sequence, key, head, size, origin, queued_at, priority, ready_at,
--                                        attempts, tries, claim, tenant, work (the id of its steps, if it has any)}
--   unsettled:NAME  sorted  every sequence, by itself; plus `queue.OFFLOADED` once its event has a copy outside the log
--   delayed:NAME    sorted  sequences by when they become ready
--   claimed:NAME    sorted  sequences by when their claim runs out
local subscriptions, ready = use("subscriptions"), use("ready")
local TOPIC_PREFIX, HINTED = "queue:", 16
local FAR_MS = 60 * 1000
local queue = { OFFLOADED = 2 ^ 50 }

function queue.load(name, sequence)
  local packed = redis.call("HGET", tx.key("pointers", name), sequence)
  tx.spend(15) -- to unpack it, and most often to pack it again
  return packed and cmsgpack.unpack(packed) or nil
end

function queue.save(name, pointer)
  if ready.loads then ready.loads.count(subscriptions.get(name), pointer) end
  redis.call("HSET", tx.key("pointers", name), pointer.sequence, cmsgpack.pack(pointer))
end

function queue.in_flight(name) return redis.call("ZCARD", tx.key("claimed", name)) end

function queue.room_in_flight(sub) return sub.rules.max_in_flight - queue.in_flight(sub.name) end

function queue.parked(name) return redis.call("ZCARD", tx.key("parked", name)) end

function queue.suspended(name)
  return use("level").has("steps") and redis.call("ZCARD", tx.key("suspended", name)) or 0
end

function queue.capped(name) return use("level").has("spending") and redis.call("ZCARD", tx.key("capped", name)) or 0 end

function queue.backlog(name)
  local taken = queue.in_flight(name) + queue.parked(name) + queue.suspended(name) + queue.capped(name)
  return redis.call("ZCARD", tx.key("unsettled", name)) - taken
end

-- How many deliveries a claim could make now.
function queue.dispatchable(name)
  local sub = subscriptions.get(name)
  return sub and use("allowance")(sub) or 0
end

function queue.name_in_topic(topic) return string.match(topic, "^" .. TOPIC_PREFIX .. "(.+)") end

local has_new = {} -- the queues that this batch has added to

local function wake_if_dispatchable(name)
  if not tx.has_time() then return tx.timer("queue", name, tx.now) end -- the sweep wakes it
  local sub = subscriptions.get(name)
  if sub and sub.rules.max_backlog then use("capacity")(sub) end
  local count = queue.dispatchable(name)
  if count == 0 then return end
  if count == 1 and has_new[name] and use("early_claim").make(sub) then return end
  -- While the queue is short its callers are waiting, and the wake is worth loading with the payloads.
  local hint = count <= HINTED and redis.call("ZRANGE", tx.key("ready", name), 0, count - 1) or nil
  for i, sequence in ipairs(hint or {}) do
    hint[i] = tonumber(sequence)
  end
  tx.wake(TOPIC_PREFIX .. name, count, hint)
end

-- Every script calls this for each queue that it touches, even if it changed nothing: an earlier wake may be lost.
function queue.wake(name) tx.finally(TOPIC_PREFIX .. name, wake_if_dispatchable, name) end

-- Make a pointer that is neither ready, delayed nor claimed one of the first two, unless it must wait for its turn.
function queue.offer(sub, pointer)
  queue.wake(sub.name)
  if pointer.capped_by then use("capped_work").remove(sub, pointer) end
  if pointer.layout ~= sub.layout or pointer.parked then return end
  if pointer.lane and use("placing").first_in_lane(sub, pointer.lane) ~= pointer.sequence then return end
  if (pointer.ready_at or 0) > tx.now then
    redis.call("ZADD", tx.key("delayed", sub.name), pointer.ready_at, pointer.sequence)
    tx.timer("queue", sub.name, pointer.ready_at)
  else
    ready.add(sub, pointer)
  end
end

-- The opposite of `offer`.
function queue.withdraw(sub, pointer)
  ready.remove(sub, pointer)
  if pointer.capped_by then use("capped_work").remove(sub, pointer) end
  redis.call("ZREM", tx.key("delayed", sub.name), pointer.sequence)
end

-- Take the next ready pointer, and set aside the capped ones before it. The second result is true if time ran out.
function queue.pop(sub)
  repeat
    local sequence = ready.pop(sub)
    local pointer = sequence and queue.load(sub.name, sequence)
    local cap = pointer and use("capped_work").cap_over(pointer)
    if not cap then return pointer end
    use("capped_work").add(sub, pointer, cap)
  until not tx.has_time()
  return nil, true
end

-- `entry` is an `Admission`. Adding it again changes nothing. If it `is_early`, it waits for the watermark to pass it.
function queue.add(sub, entry, is_early)
  local pointer = {
    sequence = entry.sequence,
    key = entry.key,
    head = entry.head,
    size = entry.size,
    origin = entry.to and entry.to.origin,
    queued_at = tx.now,
    priority = entry.priority,
    tenant = entry.tenant,
    ready_at = entry.notbefore,
    layout = sub.layout,
    attempts = 0,
    tries = 0,
    generation = entry.to and entry.to.generation,
  }
  if queue.is_erased(pointer) then return end
  if pointer.generation and not tx.ask("addressed", pointer) then return end
  if redis.call("ZADD", tx.key("unsettled", sub.name), entry.sequence, entry.sequence) == 0 then return end
  if is_early or sub.rules.order ~= "none" or sub.rules.debounce then
    pointer.layout, pointer.logged_at = false, math.min(entry.logged_at or tx.now, tx.now)
    use("placing").stage(sub, pointer)
  end
  queue.save(sub.name, pointer)
  queue.offer(sub, pointer)
  has_new[sub.name] = true
  tx.hook("admitted", sub, pointer, entry)
end

-- Forget a pointer that is neither ready, delayed nor claimed.
function queue.remove(sub, pointer, is_dead)
  redis.call("HDEL", tx.key("pointers", sub.name), pointer.sequence)
  redis.call("ZREM", tx.key("unsettled", sub.name), pointer.sequence)
  if pointer.counted then ready.loads.count(sub, pointer, true) end
  if pointer.copy then tx.hook("copy_released", sub, pointer) end
  if pointer.parked then
    redis.call("ZREM", tx.key(pointer.parked.step and "suspended" or "parked", sub.name), pointer.sequence)
  end
  if pointer.work then tx.hook("removed", sub, pointer, is_dead) end
  if pointer.lane or pointer.burst or pointer.layout ~= sub.layout then use("placing").vacate(sub, pointer) end
  queue.wake(sub.name)
end

-- Make ready what has waited long enough.
function queue.promote(sub, at_most)
  local delayed = tx.key("delayed", sub.name)
  local due = redis.call("ZRANGE", delayed, "-inf", tx.now, "BYSCORE", "LIMIT", 0, at_most)
  for _, sequence in tx.in_time(due) do
    redis.call("ZREM", delayed, sequence)
    queue.offer(sub, queue.load(sub.name, sequence))
  end
end

function queue.destroy(name)
  for _, kind in ipairs({
    "pointers",
    "unsettled",
    "delayed",
    "claimed",
    "parked",
    "suspended",
    "capped",
    "finished",
    "staged",
    "lanes",
    "bursts",
    "breaker",
  }) do
    redis.call("UNLINK", tx.key(kind, name))
  end
  ready.clear(name)
  if ready.loads then ready.loads.clear(name) end
  redis.call("HDEL", tx.key("backfills"), name)
  redis.call("HDEL", tx.key("restages"), name)
  redis.call("SREM", tx.key("saturated"), name)
  redis.call("SREM", tx.key("staging"), name)
  tx.clear_timer("queue", name)
  tx.clear_timer("backfill", name)
end

-- Whether a pointer waits on purpose: for a job, a step, a cap or a far time, or in an order behind one that does.
function queue.is_waiting(sub, pointer)
  if pointer.parked or (pointer.ready_at or 0) > tx.now + FAR_MS then return true end
  if pointer.capped_by and use("capped_work").has(sub.name, pointer.sequence) then return true end
  local first = pointer.lane and use("placing").first_in_lane(sub, pointer.lane)
  return first and first ~= pointer.sequence and queue.is_waiting(sub, queue.load(sub.name, first)) or false
end

-- The lowest sequences that still need the log, up to `through`.
function queue.oldest(name, through, count)
  return redis.call("ZRANGE", tx.key("unsettled", name), "-inf", through, "BYSCORE", "LIMIT", 0, count)
end

-- The subscription needs the log for no sequence up to this one.
function queue.finished_through(name)
  local oldest = queue.oldest(name, queue.OFFLOADED, 1)[1]
  return math.min(
    tx.number("watermark"),
    oldest and oldest - 1 or math.huge,
    subscriptions.backfill_cursor(name) or math.huge
  )
end

-- The attributes of a log entry, pointer or dead letter: {event (its id), type, producer, run, task, subject, ...}.
-- They are stored as JSON, since the usual handoff only passes them on.
function queue.head(pointer) return pointer.head and cjson.decode(pointer.head) or {} end

-- Whose data a pointer or a dead letter is; see `Owner`.
function queue.owner(pointer)
  local head = queue.head(pointer)
  return { run = head.run, tenant = head.tenant, region = head.region, sequence = pointer.origin or pointer.sequence }
end

function queue.is_erased(pointer) return tx.meta.erasing ~= nil and tx.is_erased(queue.owner(pointer)) end

-- What a recovery knows a finished entry by. The event's id is part of it, because a cut log reuses sequences.
function queue.mark(pointer) return tx.text(pointer.sequence) .. " " .. queue.head(pointer).event end

function queue.audit_fields(pointer)
  local sequence = '"sequence":' .. tx.text(pointer.sequence)
  return pointer.head and sequence .. "," .. string.sub(pointer.head, 2, -2) or sequence
end

function queue.audit(action, name, pointer, attempt, agent, holder)
  local fields = '"subscription":' .. cjson.encode(name) .. (attempt and ',"attempt":' .. tx.text(attempt) or "")
  if holder then fields = fields .. ',"holder":' .. cjson.encode(holder) end
  tx.audit_json(action, agent, fields .. "," .. queue.audit_fields(pointer))
end

return queue
