-- The pointers of a queue that may be claimed, and which of them goes next.
--   ready:NAME  sorted  sequences by priority, then by sequence; with `ageing`, by when they became ready
-- With `fair` or `ageing`, the module `turns` picks among them. It and `loads` come with the tenants' feature.
local USUAL_PRIORITY, PRIORITY_STEP = 5, 2 ^ 48
local ready, keys = tx.roomy(), use("subscriptions").keys
tx.hook("tenant_modules", ready)

local function key(sub) return keys[sub.name].ready end

local function turns_of(sub) return (sub.rules.fair or sub.rules.ageing) and ready.turns end

function ready.add(sub, pointer)
  local order = sub.rules.ageing and math.max(pointer.queued_at, pointer.ready_at or 0) or pointer.sequence
  local class, turns = 9 - (pointer.priority or USUAL_PRIORITY), turns_of(sub)
  local rank = class * PRIORITY_STEP + order
  if not turns then return tx.write("ZADD", key(sub), tx.text(pointer.sequence), string.format("%d", rank)) end
  if redis.call("ZADD", key(sub), "NX", rank, pointer.sequence) == 1 then turns.add(sub, pointer, class, order) end
end

function ready.remove(sub, pointer)
  local rank = turns_of(sub) and tonumber(redis.call("ZSCORE", key(sub), pointer.sequence))
  redis.call("ZREM", key(sub), pointer.sequence)
  if rank then ready.turns.remove(sub, pointer, math.floor(rank / PRIORITY_STEP), rank % PRIORITY_STEP) end
end

-- Take the next one's sequence.
function ready.pop(sub)
  if not turns_of(sub) then return redis.call("ZPOPMIN", key(sub))[1] end
  local sequence = ready.turns.pop(sub)
  if sequence then redis.call("ZREM", key(sub), sequence) end
  return sequence
end

-- How many are ready, and how many of those their tenants' limits would let out now.
function ready.count(sub)
  local count = redis.call("ZCARD", key(sub))
  return count, count > 0 and turns_of(sub) and ready.turns.offered(sub) or count
end

function ready.count_above(name, priority)
  return redis.call("ZCOUNT", tx.key("ready", name), "-inf", (9 - priority) * PRIORITY_STEP)
end

-- Whether the pointer's tenant may have one more delivery out.
function ready.has_room_for(sub, pointer)
  return not turns_of(sub) or ready.turns.room(sub, pointer.tenant or "") > 0
end

function ready.clear(name)
  redis.call("UNLINK", tx.key("ready", name))
  if ready.turns then ready.turns.clear(name) end
end

return ready
