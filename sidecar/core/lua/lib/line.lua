-- A line of callers who wait their turn for something, at any sidecars. See `Lines` for their side.
--   line:TOPIC     sorted  places, which sort by priority and then by arrival
--   tickets:TOPIC  hash    id -> {id, place, priority, instance, agent, since, gives_up_at, turn_at, wants, receipt}
--                          "calls RECEIPT" -> how many tickets have that receipt
-- A caller whose turn has come is summoned, and repeats its call. Waiting costs nothing until then.
-- A script gets its caller as `waiter` = {id, receipt, wait_ms, place (the one it had before, if any)}.
local COME_MS, LIFE_MS = 3000, 6 * 60 * 1000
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
function Line:evict(instance)
  for _, ticket in ipairs(self:range(0, -1)) do
    if ticket.instance == instance then self:leave(ticket.id) end
  end
  tx.signal("evicted", true, instance)
end

local function absent_at(ticket) return math.min(ticket.turn_at or math.huge, ticket.gives_up_at) + COME_MS end

-- The first `count` callers that are still there.
function Line:front(count)
  while self.size > 0 and count > 0 do
    local tickets, absent = self:range(0, count - 1), nil
    for _, ticket in ipairs(tickets) do
      absent = absent or (absent_at(ticket) <= tx.now and ticket)
    end
    if not absent then return tickets end
    self:evict(absent.instance)
  end
  return {}
end

-- Is this caller among the first `count`, or would it be if it joined?
function Line:is_within(count, waiter, priority)
  if count <= 0 then return false end
  if self.size == 0 then return true end
  local last = self:front(count)[count]
  return not last or place_for(waiter, priority) <= last.place
end

-- Have these callers try again at `at`. Returns when to look whether they did, or nil for none.
function Line:summon(tickets, at)
  local look_at
  for _, ticket in ipairs(tickets) do
    if at < (ticket.turn_at or math.huge) then
      ticket.turn_at = at
      self:save(ticket)
      tx.signal("summoned", { ticket.id, at - tx.now }, ticket.instance)
    end
    look_at = math.min(look_at or math.huge, absent_at(ticket))
  end
  return look_at
end

return function(kind, name)
  local topic = kind .. ":" .. name
  local line = setmetatable({ places = tx.key("line", topic), tickets = tx.key("tickets", topic) }, Line)
  line.size = redis.call("ZCARD", line.places)
  return line
end
