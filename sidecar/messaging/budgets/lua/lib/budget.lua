-- A budget: one token bucket for each dimension, filled on Redis's clock, and a line of waiters.
-- Its limits are a definition of the kind "budget": {dimension = {rate, per, burst}}, with `per` in seconds.
--   buckets:NAME  string  {at, levels = {dimension = amount}, paused_until, fractional = {dimension = true},
--                          reserved = {priority, ends_at}, unsettled = {ends_at = {count, cost}}, uncounted_until,
--                          pause (see `budget_pause`)}
--   taken:ID      string  a ticket: {name, cost, settled, group (its key in `unsettled`)}
local DUST = 1e-9 -- what rounding may leave missing from a level
local ROLL_CALL_MS = 10 * 1000 -- how long the first in line may hold up the others without a sign of life
local TICKET_MS, GROUP_MS = 3600 * 1000, 10 * 60 * 1000 -- `unsettled` adds up the tickets that expire close together
-- Older sidecars issue tickets that `unsettled` lacks. Their saves drop this key from `levels`, and so are noticed.
local COUNTS_TICKETS = ""
local Budget = {}
Budget.__index = Budget

function Budget:save() redis.call("SET", tx.key("buckets", self.name), cmsgpack.pack(self.state)) end

-- Why this cost could never be taken, if so. A settlement may exceed the burst.
function Budget:objection(cost, may_exceed)
  for dimension, amount in pairs(cost) do
    local limit, field = self.limits[dimension], "'cost." .. dimension .. "': "
    if not limit then
      local known = {}
      for name in pairs(self.limits) do
        table.insert(known, name)
      end
      table.sort(known)
      return field .. "this budget has no such dimension, only " .. table.concat(known, ", ") .. "."
    end
    if amount > limit.burst and not may_exceed then
      return field .. amount .. " is more than the burst of " .. limit.burst .. ", so it could never be taken."
    end
  end
end

-- The part of a cost that this budget has dimensions for, cut down to the burst unless it may exceed that.
function Budget:fitted(cost, may_exceed)
  local fitted = {}
  for dimension, amount in pairs(cost) do
    local limit = self.limits[dimension]
    if limit then fitted[dimension] = may_exceed and amount or math.min(amount, limit.burst) end
  end
  return fitted
end

-- Have takers of up to this priority leave one request for a dispatch, which cannot stand in their line.
function Budget:reserve(priority, ends_at)
  self.state.reserved = { priority = priority, ends_at = ends_at }
  self:save()
end

-- How long until the buckets hold this cost, if nothing else is taken and `refunds` come back.
function Budget:refill_ms(cost, refunds)
  local delay = 0
  for dimension, amount in pairs(cost) do
    local limit = self.limits[dimension]
    local missing = limit and amount > 0 and amount - self.state.levels[dimension] - (refunds[dimension] or 0) or 0
    if missing > DUST then delay = math.max(delay, math.ceil(missing / limit.rate * limit.per * 1000)) end
  end
  return delay
end

local function add(sums, cost, sign)
  for dimension, amount in pairs(cost) do
    sums[dimension] = (sums[dimension] or 0) + sign * amount
  end
end

-- Could the refill and the refunds of all unsettled tickets make room for this cost by then?
-- A pause is left out, since it may be ended at any time.
function Budget:may_have_room(cost, moment)
  if self.state.uncounted_until then return true end
  local refunds = {}
  for _, group in pairs(self.state.unsettled) do
    add(refunds, group.cost, 1)
  end
  return tx.now + self:refill_ms(cost, refunds) <= moment
end

-- How long until this cost can be taken, if nothing else is. A taker gives its priority.
function Budget:delay_ms(cost, priority)
  local delay = math.max((self.state.paused_until or 0) - tx.now, self:refill_ms(cost, {}))
  local reserved = self.state.reserved
  if reserved and priority and priority <= reserved.priority and (cost.requests or 0) > 0 then
    delay = math.max(delay, math.min(reserved.ends_at - tx.now, self:delay_ms({ requests = cost.requests + 1 })))
  end
  return math.min(delay, 1e13)
end

-- Take `cost` out, or with a `sign` of -1 put it back. A level may fall below zero, but never rise above its burst.
function Budget:charge(cost, sign)
  for dimension, amount in pairs(cost) do
    local limit = self.limits[dimension]
    if limit then
      self.state.levels[dimension] = math.min(limit.burst, self.state.levels[dimension] - sign * amount)
      tx.hook(
        "counted",
        sign * amount < 0 and "budget_refunded" or "budget_used",
        math.abs(amount),
        self.name,
        dimension
      )
      if amount % 1 ~= 0 then self.state.fractional[dimension] = true end
    end
  end
  self:save()
end

-- Take `cost` out, against a ticket by which it can be settled.
function Budget:issue_ticket(id, cost)
  local ends_at = math.ceil((tx.now + TICKET_MS) / GROUP_MS) * GROUP_MS
  local group = self.state.unsettled[ends_at] or { count = 0, cost = {} }
  self.state.unsettled[ends_at], group.count = group, group.count + 1
  add(group.cost, cost, 1)
  self:charge(cost, 1)
  local ticket = { name = self.name, cost = cost, group = ends_at }
  redis.call("SET", tx.key("taken", id), cmsgpack.pack(ticket), "PX", TICKET_MS)
end

-- Charge or refund the difference to `used`, in the dimensions that it names. The ticket can then refund no more.
function Budget:close_ticket(ticket, used)
  local group, difference = self.state.unsettled[ticket.group], {}
  if group then
    group.count = group.count - 1
    add(group.cost, ticket.cost, -1)
    if group.count == 0 then self.state.unsettled[ticket.group] = nil end
  end
  for dimension, amount in pairs(used) do
    difference[dimension] = amount - (ticket.cost[dimension] or 0)
  end
  self:charge(difference, 1)
end

-- In whole units, unless the dimension is used with fractions.
function Budget:remaining()
  local remaining = {}
  for dimension, limit in pairs(self.limits) do
    local scale = (self.state.fractional[dimension] or limit.burst % 1 ~= 0) and 1e6 or 1
    remaining[dimension] = math.floor((self.state.levels[dimension] + DUST) * scale) / scale
  end
  return remaining
end

-- Follows any change but a plain take: it tells the first in line when its turn comes, and sets the timer.
function Budget:advance()
  local first = self.line:front(1)
  local cost = first[1] and first[1].wants
  local may_wait = cost and not self:objection(cost) and self:may_have_room(cost, first[1].gives_up_at)
  local delay_ms = may_wait and self:delay_ms(cost, first[1].priority) or 0
  local due = self.line:summon(#first, tx.now + math.min(delay_ms, ROLL_CALL_MS))
  tx.clear_timer("budget", self.name)
  if due then tx.timer("budget", self.name, due) end
  tx.hook("budget_changed", self.name)
end

function Budget:view()
  self.line:front(100) -- so that callers that have gone are not counted
  return {
    name = self.name,
    limits = self.text,
    remaining = self:remaining(),
    waiting = self.line.size,
    paused_until = (self.state.paused_until or 0) > tx.now and self.state.paused_until or nil,
    pause_id = use("budget_pause").id(self.state),
    paused_by = use("budget_pause").causes(self.state),
  }
end

local function forget_expired_tickets(state)
  state.unsettled = state.unsettled or {}
  for ends_at in pairs(state.unsettled) do
    if ends_at <= tx.now then state.unsettled[ends_at] = nil end
  end
  if state.uncounted_until and state.uncounted_until <= tx.now then state.uncounted_until = nil end
end

-- The budget as it stands now, or nil.
return function(name)
  local text = use("definitions").get("budget", name)
  if not text then return nil end
  local packed = redis.call("GET", tx.key("buckets", name))
  local state = packed and cmsgpack.unpack(packed) or { at = tx.now, levels = {}, fractional = {} }
  if packed and not state.levels[COUNTS_TICKETS] then state.uncounted_until = state.at + TICKET_MS end
  forget_expired_tickets(state)

  local limits, levels = cjson.decode(text), { [COUNTS_TICKETS] = true }
  local elapsed = math.max(0, tx.now - state.at) / 1000
  for dimension, limit in pairs(limits) do
    local refill = elapsed * limit.rate / limit.per
    levels[dimension] = math.min(limit.burst, (state.levels[dimension] or limit.burst) + refill)
  end
  state.levels, state.at = levels, math.max(state.at, tx.now)
  local line = use("line")("budget", name)
  return setmetatable({ name = name, text = text, limits = limits, state = state, line = line }, Budget)
end
