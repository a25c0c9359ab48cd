-- Order and debounce. Both need events in log order, so their pointers are staged until the log has no gap below them.
--   staged:NAME   sorted  sequences that wait to be placed
--   staging       set     the subscriptions that have any
--   lanes:NAME    sorted  "<lane>\n<sequence>". Only the first of a lane is ready, delayed or claimed.
--   bursts:NAME   hash    "<type>\n<subject>" -> the sequence of the latest event that is being debounced
-- A change of `order` gives the subscription a new `layout`. A pointer is placed if it has that layout, and is new if
-- its own is false.
local subscriptions, queue = use("subscriptions"), use("queue")
local AT_ONCE, LONGEST_BURST = 1000, 10
local placing = {}

local function lane_member(pointer) return string.format("%s\n%016d", pointer.lane, pointer.sequence) end

function placing.first_in_lane(sub, lane)
  local first = redis.call("ZRANGE", tx.key("lanes", sub.name), "[" .. lane .. "\n", "(" .. lane .. "\v", "BYLEX", "LIMIT", 0, 1)[1]
  return first and tonumber(string.sub(first, -16))
end

local function offer_unless_claimed(sub, pointer)
  if not (pointer.claim and pointer.claim.state == "claimed") then queue.offer(sub, pointer) end
end

-- Let this pointer replace the previous one of its type and subject, if that came just before and is still untouched.
local function debounce(sub, pointer, head)
  local period, bursts = math.ceil(sub.rules.debounce * 1000), tx.key("bursts", sub.name)
  local moment = pointer.logged_at
  pointer.burst = { key = head.type .. "\n" .. (head.subject or ""), ends_at = moment + LONGEST_BURST * period }

  local latest = redis.call("HGET", bursts, pointer.burst.key)
  local previous = latest and queue.load(sub.name, latest)
  if previous and previous.tries == 0 and moment - previous.logged_at <= period and moment < previous.burst.ends_at then
    pointer.burst.ends_at = previous.burst.ends_at
    queue.withdraw(sub, previous)
    queue.remove(sub, previous)
    queue.audit("event.debounced", sub.name, previous)
  end
  redis.call("HSET", bursts, pointer.burst.key, pointer.sequence)
  pointer.ready_at = math.max(pointer.ready_at or 0, math.min(moment + period, pointer.burst.ends_at))
end

local function place(sub, pointer)
  local head = queue.head(pointer)
  -- A dead letter's retry is wanted as it is.
  if pointer.layout == false and sub.rules.debounce and not pointer.origin then debounce(sub, pointer, head) end
  pointer.layout = sub.layout
  pointer.lane = sub.rules.order == "strict" and "" or sub.rules.order == "subject" and head.subject or nil
  if pointer.lane then redis.call("ZADD", tx.key("lanes", sub.name), 0, lane_member(pointer)) end
  queue.save(sub.name, pointer)
  offer_unless_claimed(sub, pointer)
end

local function place_staged(name)
  local sub, staged = subscriptions.get(name), tx.key("staged", name)
  local frontier = math.min(tx.number("watermark"), subscriptions.backfill_cursor(name) or math.huge)
  local sequences = sub and redis.call("ZRANGE", staged, "-inf", frontier, "BYSCORE", "LIMIT", 0, AT_ONCE) or {}
  if #sequences > 0 then redis.call("ZREMRANGEBYRANK", staged, 0, #sequences - 1) end
  for _, sequence in ipairs(sequences) do place(sub, queue.load(name, sequence)) end

  if #sequences == AT_ONCE then
    tx.timer("queue", name, tx.now)
  elseif redis.call("EXISTS", staged) == 0 then
    redis.call("SREM", tx.key("staging"), name)
  end
end

-- Place what can be placed, at the end of the batch.
function placing.resume(name) tx.finally("place:" .. name, place_staged, name) end

function placing.resume_all()
  for _, name in ipairs(redis.call("SMEMBERS", tx.key("staging"))) do placing.resume(name) end
end

function placing.stage(sub, pointer)
  redis.call("ZADD", tx.key("staged", sub.name), pointer.sequence, pointer.sequence)
  redis.call("SADD", tx.key("staging"), sub.name)
  placing.resume(sub.name)
end

-- The subscription has a new layout: place all of its pointers again.
function placing.restage(sub)
  redis.call("UNLINK", tx.key("lanes", sub.name), tx.key("ready", sub.name), tx.key("delayed", sub.name))
  redis.call("COPY", tx.key("unsettled", sub.name), tx.key("staged", sub.name), "REPLACE")
  redis.call("SADD", tx.key("staging"), sub.name)
  placing.resume(sub.name)
end

-- A pointer is leaving the queue, which lets the next in its lane go.
function placing.vacate(sub, pointer)
  local bursts = tx.key("bursts", sub.name)
  if pointer.burst and tonumber(redis.call("HGET", bursts, pointer.burst.key)) == pointer.sequence then
    redis.call("HDEL", bursts, pointer.burst.key)
  end
  if pointer.layout ~= sub.layout then
    redis.call("ZREM", tx.key("staged", sub.name), pointer.sequence)
  elseif pointer.lane then
    redis.call("ZREM", tx.key("lanes", sub.name), lane_member(pointer))
    local first = placing.first_in_lane(sub, pointer.lane)
    if first and first > pointer.sequence then offer_unless_claimed(sub, queue.load(sub.name, first)) end
  end
end

return placing
