-- A subscription's queue: pointers into the log. Each is `ready`, delayed, claimed, parked, capped, or held back by `placing`.
--   pointers:NAME   hash    sequence -> {sequence, key, head, size, origin, queued_at, priority, ready_at,
--                                        attempts, tries, claim, tenant, work (the id of its steps, if it has any)}
--   unsettled:NAME  sorted  every sequence, by itself; plus `queue.OFFLOADED` once its event has a copy outside the log
--   delayed:NAME    sorted  sequences by when they become ready
--   claimed:NAME    sorted  sequences by when their claim runs out
local subscriptions, ready = use("subscriptions"), use("ready")
local TOPIC_PREFIX, HINTED = "queue:", 16
local FAR_MS = 60 * 1000
local queue = tx.roomy()
queue.OFFLOADED = 2 ^ 50
local keys, text = subscriptions.keys, tx.text
-- Upper bounds by subscription, which spare the later calls of a batch a command each.
local most_in_flight, highest_unsettled = {}, {}

function queue.load(name, sequence)
  local packed = redis.call("HGET", keys[name].pointers, type(sequence) == "number" and text(sequence) or sequence)
  tx.spend(15) -- to unpack it, and most often to pack it again
  return packed and cmsgpack.unpack(packed) or nil
end

function queue.save(name, pointer)
  if ready.loads then ready.loads.count(subscriptions.get(name), pointer) end
  tx.write("HSET", keys[name].pointers, text(pointer.sequence), cmsgpack.pack(pointer))
end

function queue.in_flight(name) return redis.call("ZCARD", keys[name].claimed) end

-- Exact if it is less than `wanted`, or without that.
function queue.room_in_flight(sub, wanted)
  local name, limit = sub.name, sub.rules.max_in_flight
  if not (wanted and most_in_flight[name] and limit - most_in_flight[name] >= wanted) then
    most_in_flight[name] = queue.in_flight(name)
  end
  return limit - most_in_flight[name]
end

-- Count a pointer as claimed until the deadline.
function queue.hold(name, pointer, deadline)
  tx.write("ZADD", keys[name].claimed, text(pointer.sequence), text(deadline))
  most_in_flight[name] = most_in_flight[name] and most_in_flight[name] + 1
end

function queue.parked(name) return redis.call("ZCARD", tx.key("parked", name)) end

function queue.suspended(name)
  return use("level").has("steps") and redis.call("ZCARD", tx.key("suspended", name)) or 0
end

function queue.capped(name) return use("level").has("spending") and redis.call("ZCARD", tx.key("capped", name)) or 0 end

function queue.backlog(name)
  local taken = queue.in_flight(name) + queue.parked(name) + queue.suspended(name) + queue.capped(name)
  return redis.call("ZCARD", tx.key("unsettled", name)) - taken
end

-- How many deliveries a claim could make now. With `wanted`, how many it may try for; see `allowance`.
function queue.dispatchable(name, wanted)
  local sub = subscriptions.get(name)
  return sub and use("allowance")(sub, wanted) or 0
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
  local hint = count <= HINTED and redis.call("ZRANGE", keys[name].ready, "0", text(count - 1)) or nil
  for i, sequence in ipairs(hint or {}) do
    hint[i] = tonumber(sequence)
  end
  tx.wake(TOPIC_PREFIX .. name, count, hint)
end

-- Every script calls this for each queue that it touches, even if it changed nothing: an earlier wake may be lost.
local topics = {}
function queue.wake(name)
  topics[name] = topics[name] or TOPIC_PREFIX .. name
  tx.finally(topics[name], wake_if_dispatchable, name)
end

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

local cap
local function note_cap(id) cap = id end

-- The id of a cap that keeps the pointer from being dispatched, if any.
function queue.cap_over(pointer)
  cap = nil
  tx.hook("cap_sought", pointer, note_cap)
  return cap
end

-- Take the next ready pointer, and set aside the capped ones before it. The second result is true if time ran out.
function queue.pop(sub)
  repeat
    local sequence = ready.pop(sub)
    local pointer = sequence and queue.load(sub.name, sequence)
    if not (pointer and queue.cap_over(pointer)) then return pointer end
    use("capped_work").add(sub, pointer, cap)
  until not tx.has_time()
  return nil, true
end

-- False if the queue has the sequence already. Events mostly come in order, so Redis need not be asked about each.
local function add_unsettled(name, sequence)
  local unsettled, member = keys[name].unsettled, text(sequence)
  local highest = highest_unsettled[name] or tonumber(redis.call("ZRANGE", unsettled, "-1", "-1", "WITHSCORES")[2]) or 0
  highest_unsettled[name] = math.max(highest, sequence)
  if sequence <= highest then return redis.call("ZADD", unsettled, member, member) == 1 end
  tx.write("ZADD", unsettled, member, member)
  return true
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
  if not add_unsettled(sub.name, entry.sequence) then return end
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
  local own, member = keys[sub.name], text(pointer.sequence)
  tx.write("HDEL", own.pointers, member)
  tx.write("ZREM", own.unsettled, member)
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

-- Record what befell a log entry, pointer or dead letter. `fields` are empty, or end with a comma.
function queue.audit_event(action, agent, fields, pointer)
  tx.audit_json(action, agent, fields .. '"sequence":' .. text(pointer.sequence), pointer.head)
end

function queue.audit(action, name, pointer, attempt, agent, holder)
  local fields = '"subscription":' .. tx.quote(name) .. (attempt and ',"attempt":' .. text(attempt) or "") .. ","
  if holder then fields = fields .. '"holder":' .. tx.quote(holder) .. "," end
  queue.audit_event(action, agent, fields, pointer)
end

return queue
