-- Which ready pointer goes next in a queue with `fair` or `ageing`, by self-clocked fair queueing.
-- A class is a digit: 9 less the priority. A flow is one tenant's ready pointers of one class. Without `fair`, all
-- pointers count as the tenant "". A flow's turn is a virtual time, which each dispatch moves on by 1 / weight.
--   flows:NAME        sorted  "<tenant>\n<class><order><sequence>" for each ready pointer
--   turns:NAME        sorted  "<class><turn><tenant>" for each flow whose tenant has room
--   ages:NAME         sorted  with `ageing`, the same flows as "<class><the order of its first><tenant>"
--   turn_states:NAME  hash    tenant -> {ready, offered, flows: class -> {count, turn, first, in_turns, in_ages}}
--                             ALL -> {ready, offered, clocks: class -> the latest turn that was served}
-- `offered` is how many of the ready could be claimed now.
local ALL, TURN_FORMAT, TURN_BYTES = "\n", "%024.8f", 24
local NEWCOMER_STEP = 0.999 -- so that a tenant that has just come wins a tie with one that has been served
local turns = {}

local states = use("queue_hash")(
  "turn_states",
  function() return { ready = 0, offered = 0, flows = {}, clocks = {} } end,
  function(state) return state.ready == 0 end
)

local function first_from(kind, sub, lowest)
  return redis.call("ZRANGE", tx.key(kind, sub.name), lowest, "+", "BYLEX", "LIMIT", 0, 1)[1]
end

local function step_of(tenant) return 1 / (use("tenant").setting(tenant, "weight") or 1) end

local function limit_of(sub) return sub.rules.fair and tonumber(sub.rules.fair.max_in_flight) end

function turns.room(sub, tenant)
  local limit = limit_of(sub)
  return limit and limit - use("loads").of(sub.name, tenant).in_flight or math.huge
end

local function replace(kind, sub, old, new)
  if old and old ~= new then redis.call("ZREM", tx.key(kind, sub.name), old) end
  if new and old ~= new then redis.call("ZADD", tx.key(kind, sub.name), 0, new) end
  return new or nil
end

-- Bring the tenant's entries in `turns` and `ages` into line with its flows and its room.
local function refresh(sub, tenant)
  local state, all, room = states.edit(sub.name, tenant), states.edit(sub.name, ALL), turns.room(sub, tenant)
  for class, flow in pairs(state.flows) do
    local is_open = room > 0 and flow.count > 0
    -- The turns that a tenant has missed at its limit are not made up for.
    if is_open and not flow.in_turns then flow.turn = math.max(flow.turn, all.clocks[class] or 0) end
    local in_turns = is_open and class .. string.format(TURN_FORMAT, flow.turn) .. tenant
    local in_ages = is_open and sub.rules.ageing and string.format("%s%016d", class, flow.first) .. tenant
    flow.in_turns = replace("turns", sub, flow.in_turns, in_turns)
    flow.in_ages = replace("ages", sub, flow.in_ages, in_ages)
    if flow.count == 0 then state.flows[class] = nil end
  end
  local offered = math.max(0, math.min(state.ready, room))
  state.offered, all.offered = offered, all.offered + offered - state.offered
  tx.spend(10)
end

function turns.room_changed(sub, tenant)
  if limit_of(sub) and states.get(sub.name, tenant).ready > 0 then refresh(sub, tenant) end
end

local function count(sub, tenant, class, change)
  local state, all = states.edit(sub.name, tenant), states.edit(sub.name, ALL)
  local flow = state.flows[class] or { count = 0, turn = (all.clocks[class] or 0) + NEWCOMER_STEP * step_of(tenant) }
  state.flows[class], flow.count = flow, flow.count + change
  state.ready, all.ready = state.ready + change, all.ready + change
  return flow
end

local function place_of(sub, pointer, class, order)
  local tenant = sub.rules.fair and pointer.tenant or ""
  return tenant, tx.text(class), tenant .. string.format("\n%d%016d%016d", class, order, pointer.sequence)
end

function turns.add(sub, pointer, class_number, order)
  local tenant, class, member = place_of(sub, pointer, class_number, order)
  redis.call("ZADD", tx.key("flows", sub.name), 0, member)
  local flow = count(sub, tenant, class, 1)
  flow.first = sub.rules.ageing and math.min(flow.first or order, order) or nil
  refresh(sub, tenant)
end

local function remove(sub, tenant, class, member)
  redis.call("ZREM", tx.key("flows", sub.name), member)
  local flow = count(sub, tenant, class, -1)
  if flow.first and flow.count > 0 then
    flow.first = tonumber(string.sub(first_from("flows", sub, "[" .. tenant .. "\n" .. class), -32, -17))
  end
  refresh(sub, tenant)
end

function turns.remove(sub, pointer, class, order) remove(sub, place_of(sub, pointer, class, order)) end

-- A class ages with the pointer that has waited longest in it. If each aged alone, an old backlog of one tenant would
-- go before all that the others publish.
local function foremost_class(sub)
  local best, best_priority, best_since
  local member = first_from("ages", sub, "-")
  while member do
    local class, since = string.sub(member, 1, 1), tonumber(string.sub(member, 2, 17))
    local priority = math.min(9, 9 - class + math.floor((tx.now - since) / (sub.rules.ageing * 1000)))
    if not best or priority > best_priority or (priority == best_priority and since < best_since) then
      best, best_priority, best_since = class, priority, since
    end
    member = first_from("ages", sub, "[" .. class .. "\255")
  end
  return best
end

function turns.pop(sub)
  local turn = first_from("turns", sub, "[" .. (sub.rules.ageing and foremost_class(sub) or ""))
  if not turn then return nil end
  local class, tenant = string.sub(turn, 1, 1), string.sub(turn, TURN_BYTES + 2)
  local flow, all = states.edit(sub.name, tenant).flows[class], states.edit(sub.name, ALL)
  all.clocks[class], flow.turn = math.max(all.clocks[class] or 0, flow.turn), flow.turn + step_of(tenant)
  local member = first_from("flows", sub, "[" .. tenant .. "\n" .. class)
  remove(sub, tenant, class, member)
  return tx.text(tonumber(string.sub(member, -16)))
end

function turns.offered(sub) return states.get(sub.name, ALL).offered end

function turns.clear(name)
  states.clear(name)
  redis.call("UNLINK", tx.key("flows", name), tx.key("turns", name), tx.key("ages", name))
end

return turns
