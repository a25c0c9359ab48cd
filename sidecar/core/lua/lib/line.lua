-- A line of callers who wait their turn for something, at any sidecars. See `Lines` for their side.
--   line:TOPIC     sorted  places, which sort by priority and then by arrival
--   tickets:TOPIC  hash    id -> {id, place, priority, instance, agent, since, gives_up_at, turn_at, wants, receipt}
--                          "calls RECEIPT" -> how many tickets have that receipt
-- A caller whose turn has come is summoned, and repeats its call. Waiting costs nothing until then.
-- A script gets its caller as `waiter` = {id, receipt, wait_ms, place (the one it had before, if any)}.
local COME_MS, LIFE_MS = 3000, 6 * 60 * 1000
local SEARCHED_AT_ONCE, SUMMONED_AT_ONCE = 100, 50
local Line = {}
Line.__index = Line

-- A digit for the priority, 16 for the arrival, and the id.
local function place_for(waiter, priority)
  return waiter.place or string.format("%d%016d%s", 9 - priority, tx.fence(), waiter.id)
end

function Line:load(id)
  local packed = redis.call("HGET", self.tickets, id)
  return packed and cmsgpack.unpack(packed) or nil
end

function Line:save(ticket) redis.call("HSET", self.tickets, ticket.id, cmsgpack.pack(ticket)) end

function Line:range(first, last)
  local tickets = {}
  for i, place in ipairs(redis.call("ZRANGE", self.places, first, last)) do
    tickets[i] = self:load(string.sub(place, 18))
  end
  return tickets
end

function Line:count_calls(receipt, change)
  local field = "calls " .. receipt
  if redis.call("HINCRBY", self.tickets, field, change) <= 0 then redis.call("HDEL", self.tickets, field) end
end

function Line:leave(id)
  local ticket = self.size > 0 and self:load(id)
  if not ticket then return end
  if ticket.receipt then self:count_calls(ticket.receipt, -1) end
  redis.call("HDEL", self.tickets, id)
  self.size = self.size - redis.call("ZREM", self.places, ticket.place)
end

-- The caller gets what it came for. A repeat of its call that is waiting too can now have the same answer.
function Line:serve(waiter)
  self:leave(waiter.id)
  local is_repeated = waiter.receipt and redis.call("HEXISTS", self.tickets, "calls " .. waiter.receipt) == 1
  if is_repeated then tx.signal("answered", waiter.receipt) end
end

-- Returns the script's result for a caller that is to wait.
function Line:join(waiter, priority, wants)
  local was_evicted = waiter.place and not self:load(waiter.id)
  if was_evicted and tx.first("evicted") then tx.signal("evicted", true, tx.instance) end
  local place = place_for(waiter, priority)
  local added = redis.call("ZADD", self.places, 0, place)
  self.size = self.size + added
  if waiter.receipt then self:count_calls(waiter.receipt, added) end
  self:save({
    id = waiter.id,
    place = place,
    priority = priority,
    instance = tx.instance,
    agent = tx.agent,
    since = math.floor(tonumber(string.sub(place, 2, 17)) / 1000),
    gives_up_at = tx.now + waiter.wait_ms,
    wants = wants,
    receipt = waiter.receipt,
  })
  for _, key in ipairs({ self.places, self.tickets }) do
    redis.call("PEXPIRE", key, LIFE_MS)
  end
  tx.no_receipt()
  return { place = place }
end

-- A caller that does not come is taken for dead with its sidecar, so the sidecar's other callers need not each be
-- waited for in turn. If it is alive after all, they take their old places again.
-- The absent one leaves last. Until then its ticket has the place `searched` to, and it makes the line's timer due.
function Line:evict(absent)
  repeat
    local from = absent.searched and "(" .. absent.searched or "-"
    local places = redis.call("ZRANGE", self.places, from, "+", "BYLEX", "LIMIT", 0, SEARCHED_AT_ONCE)
    for _, place in ipairs(places) do
      local ticket = self:load(string.sub(place, 18))
      if ticket.instance == absent.instance and ticket.id ~= absent.id then self:leave(ticket.id) end
    end
    absent.searched = places[SEARCHED_AT_ONCE]
  until not (absent.searched and tx.has_time())
  if absent.searched then
    self:save(absent)
  else
    self:leave(absent.id)
  end
  tx.signal("evicted", true, absent.instance)
end

local function absent_at(ticket) return math.min(ticket.turn_at or math.huge, ticket.gives_up_at) + COME_MS end

-- The first `count` callers that are still there, as far as there is time to find out.
function Line:front(count)
  while self.size > 0 and count > 0 do
    local tickets, absent = self:range(0, count - 1), nil
    for _, ticket in ipairs(tickets) do
      absent = absent or (absent_at(ticket) <= tx.now and ticket)
    end
    if not (absent and tx.has_time()) then return tickets end
    self:evict(absent)
  end
  return {}
end

-- Is this caller among the first `count`, or would it be if it joined?
function Line:is_within(count, waiter, priority)
  if count <= 0 then return false end
  if self.size >= count then self:front(1) end
  if self.size < count then return true end
  return place_for(waiter, priority) <= redis.call("ZRANGE", self.places, count - 1, count - 1)[1]
end

local function is_summoned(ticket, at) return (ticket.turn_at or math.huge) <= at end

function Line:summon_one(ticket, at)
  if is_summoned(ticket, at) then return end
  ticket.turn_at = at
  self:save(ticket)
  tx.signal("summoned", { ticket.id, at - tx.now }, ticket.instance)
end

-- The rank of the first caller, after the very first and below `count`, who has not been summoned; else `count`.
-- Callers are summoned in order, so it is found by bisection. One that is passed over is summoned when it is first.
function Line:first_unsummoned(count, at)
  local low, high = 1, count
  while low < high do
    local middle = math.floor((low + high) / 2)
    if is_summoned(self:range(middle, middle)[1], at) then
      low = middle + 1
    else
      high = middle
    end
  end
  return low
end

-- Have the first `count` callers try again at `at`. Returns when to call this again, or nil if there are none.
function Line:summon(count, at)
  local first = self:front(math.min(count, 1))[1]
  if not first then return nil end
  self:summon_one(first, at)
  count = math.min(count, self.size)
  for rank = self:first_unsummoned(count, at), count - 1, SUMMONED_AT_ONCE do
    if not tx.has_time() then return tx.now end
    for _, ticket in ipairs(self:range(rank, math.min(rank + SUMMONED_AT_ONCE, count) - 1)) do
      self:summon_one(ticket, at)
    end
  end
  return absent_at(first)
end

-- Have one caller ask again out of turn, since it is about to be refused.
function Line:alert(id)
  local ticket = self.size > 0 and self:load(id)
  if ticket then tx.signal("summoned", { id, 0 }, ticket.instance) end
end

-- What was waited for is gone. Every sidecar's callers ask again, and those of other lines keep their places.
function Line:destroy()
  if self.size > 0 then tx.signal("evicted", true) end
  redis.call("UNLINK", self.places, self.tickets)
end

return function(kind, name)
  local topic = kind .. ":" .. name
  local line = setmetatable({ places = tx.key("line", topic), tickets = tx.key("tickets", topic) }, Line)
  line.size = redis.call("ZCARD", line.places)
  return line
end
