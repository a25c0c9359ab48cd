-- Order and debounce. Both need events in log order, so their pointers are staged until the log has no gap below them.
--   staged:NAME   sorted  sequences that wait to be placed
--   staging       set     the subscriptions that have any
--   lanes:NAME    sorted  "<lane>\n<sequence>". Only the first of a lane is ready, delayed or claimed.
--                         "<lane>\n!<sequence>" sorts before those: a delivery that was out when the layout changed.
--                         "<lane>\n<ancestor>/<sequence>" sorts right after its ancestor's, and goes first while that
--                         is suspended. The pointer has all before its own sequence as `behind`.
--   bursts:NAME   hash    "<type>\n<subject>" -> the sequence of the latest event that is being debounced
-- A change of `order`, `debounce` or how turns are taken gives the subscription a new `layout`. A pointer is placed if
-- it has that layout, and is new if its own is false.
local subscriptions, queue = use("subscriptions"), use("queue")
local AT_ONCE, LONGEST_BURST = 500, 10
local PLACE_WORK = 35
local placing = {}

local function lane_of(sub, head)
  return sub.rules.order == "strict" and "" or sub.rules.order == "subject" and head.subject or nil
end

local function lane_path(pointer) return string.format("%s%016d", pointer.behind or "", pointer.sequence) end

local function lane_member(pointer) return pointer.lane .. "\n" .. lane_path(pointer) end

local function sequence_of(member) return member and tonumber(string.sub(member, -16)) end

local function blocker(pointer) return string.format("%s\n!%016d", pointer.blocks, pointer.sequence) end

function placing.first_in_lane(sub, lane)
  local from, to = "[" .. lane .. "\n", "(" .. lane .. "\v"
  while true do
    local first, second = unpack(redis.call("ZRANGE", tx.key("lanes", sub.name), from, to, "BYLEX", "LIMIT", 0, 2))
    local has_descendant = second and string.sub(second, 1, #first + 1) == first .. "/"
    if not (has_descendant and redis.call("ZSCORE", tx.key("suspended", sub.name), sequence_of(first))) then
      return sequence_of(first)
    end
    from = "[" .. second
  end
end

-- The path of the pointer's nearest ancestor in its own lane, if it has one there.
local function ancestor_path(sub, pointer)
  local path
  tx.hook("lineage", pointer, function(name, sequence)
    local ancestor = not path and name == sub.name and queue.load(name, sequence)
    if ancestor and ancestor.layout == sub.layout and ancestor.lane == pointer.lane then
      path = lane_path(ancestor) .. "/"
    end
  end)
  return path
end

-- Does the subscription's order let this pointer be claimed?
function placing.has_turn(sub, pointer)
  if pointer.layout ~= sub.layout then return sub.rules.order == "none" end
  return not pointer.lane or placing.first_in_lane(sub, pointer.lane) == pointer.sequence
end

local function offer_unless_claimed(sub, pointer)
  if not (pointer.claim and pointer.claim.state == "claimed") then queue.offer(sub, pointer) end
end

local function period_ms(sub) return math.ceil((sub.rules.debounce or 0) * 1000) end

-- Until when a later event may replace this one.
local function quiet_at(sub, pointer)
  return math.min(pointer.logged_at + period_ms(sub), pointer.burst.since + LONGEST_BURST * period_ms(sub))
end

-- Let this pointer replace the previous one of its type and subject, if that came just before and is still untouched.
local function debounce(sub, pointer, head)
  local bursts, key = tx.key("bursts", sub.name), head.type .. "\n" .. (head.subject or "")
  pointer.burst = { key = key, since = pointer.logged_at, notbefore = pointer.ready_at }

  local latest = redis.call("HGET", bursts, key)
  local previous = latest and queue.load(sub.name, latest)
  if previous and previous.tries == 0 and pointer.logged_at < quiet_at(sub, previous) then
    pointer.burst.since = previous.burst.since
    queue.withdraw(sub, previous)
    queue.remove(sub, previous)
    queue.audit("event.debounced", sub.name, previous)
  end
  redis.call("HSET", bursts, key, pointer.sequence)
end

local function place(sub, pointer)
  local head = (sub.rules.order ~= "none" or sub.rules.debounce) and queue.head(pointer)
  -- A task, or a dead letter's retry, is wanted as it is.
  if pointer.layout == false and sub.rules.debounce and not (pointer.origin or pointer.generation) then
    debounce(sub, pointer, head)
  end
  if pointer.burst and pointer.tries == 0 then
    pointer.ready_at = math.max(pointer.burst.notbefore or 0, quiet_at(sub, pointer))
  end
  pointer.layout, pointer.lane = sub.layout, lane_of(sub, head)
  pointer.behind = pointer.lane and pointer.generation and ancestor_path(sub, pointer) or nil
  if pointer.lane then redis.call("ZADD", tx.key("lanes", sub.name), 0, lane_member(pointer)) end
  queue.save(sub.name, pointer)
  offer_unless_claimed(sub, pointer)
end

-- The sequence up to which staged pointers can be placed.
local function frontier(name) return math.min(tx.number("watermark"), subscriptions.held_at(name) or math.huge) end

function placing.is_behind(name) return redis.call("ZCOUNT", tx.key("staged", name), "-inf", frontier(name)) > 0 end

-- Place what there is time for. The queue's timer goes on with the rest.
function placing.place_staged(name)
  local sub, staged, placed = subscriptions.get(name), tx.key("staged", name), 0
  local sequences = sub and redis.call("ZRANGE", staged, "-inf", frontier(name), "BYSCORE", "LIMIT", 0, AT_ONCE) or {}
  for index, sequence in tx.in_time(sequences) do
    place(sub, queue.load(name, sequence))
    placed = index
  end
  if placed > 0 then redis.call("ZREMRANGEBYRANK", staged, 0, placed - 1) end

  if placed < #sequences or placed == AT_ONCE then
    tx.timer("queue", name, tx.now)
  elseif redis.call("EXISTS", staged) == 0 then
    redis.call("SREM", tx.key("staging"), name)
  end
end

local function place_if_time(name)
  if not tx.has_time() then return tx.timer("queue", name, tx.now) end
  placing.place_staged(name)
end

-- Place what can be placed, at the end of the batch.
function placing.resume(name) tx.finally("place:" .. name, place_if_time, name) end

function placing.resume_all()
  for _, name in ipairs(redis.call("SMEMBERS", tx.key("staging"))) do
    placing.resume(name)
  end
end

function placing.stage(sub, pointer)
  redis.call("ZADD", tx.key("staged", sub.name), pointer.sequence, pointer.sequence)
  redis.call("SADD", tx.key("staging"), sub.name)
  tx.spend(PLACE_WORK) -- in advance, so that a batch stages little more than it can place
  placing.resume(sub.name)
end

-- A delivery that is out when the layout changes need not be the first of its new lane, but nothing may run beside it.
function placing.block(sub, pointer)
  pointer.blocks = lane_of(sub, queue.head(pointer))
  if pointer.blocks then redis.call("ZADD", tx.key("lanes", sub.name), 0, blocker(pointer)) end
  queue.save(sub.name, pointer)
end

-- Such a delivery has ended. Its own pointer is the caller's to offer or remove.
function placing.unblock(sub, pointer)
  redis.call("ZREM", tx.key("lanes", sub.name), blocker(pointer))
  local first = placing.first_in_lane(sub, pointer.blocks)
  pointer.blocks = nil
  if first and first ~= pointer.sequence then offer_unless_claimed(sub, queue.load(sub.name, first)) end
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
    if first and (pointer.behind or first > pointer.sequence) then
      offer_unless_claimed(sub, queue.load(sub.name, first))
    end
  end
end

-- The descendant that has the turn in a suspended pointer's lane, if any.
local function stand_in(sub, pointer)
  local first = pointer.lane and pointer.layout == sub.layout and placing.first_in_lane(sub, pointer.lane)
  return first and first ~= pointer.sequence and queue.load(sub.name, first)
end

-- A pointer has been suspended, which lets its descendants go.
function placing.lend_turn(sub, pointer)
  local descendant = stand_in(sub, pointer)
  if descendant then offer_unless_claimed(sub, descendant) end
end

-- A suspended pointer is about to wake. A descendant's delivery that is out ends first, as nothing may run beside it.
function placing.reclaim_turn(sub, pointer)
  local descendant = stand_in(sub, pointer)
  if not descendant or descendant.blocks then return end
  if descendant.claim and descendant.claim.state == "claimed" then return placing.block(sub, descendant) end
  queue.withdraw(sub, descendant)
end

return placing
