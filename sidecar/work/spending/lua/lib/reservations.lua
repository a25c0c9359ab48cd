-- What open calls have set aside. A reservation is {estimate, caps (their ids), owner, provider, model, graced,
-- held_at_home (its id, if a remote task's home has it too)}.
--   reservations      hash    id -> a reservation
--   reservations_due  sorted  ids, by when their sidecar counts as dead
--   reserved          hash    cap -> the sum of the estimates under it
--   cap_waited:CAP    string  there while a call may be waiting for room under it
local ALL, DUE, RESERVED = tx.key("reservations"), tx.key("reservations_due"), tx.key("reserved")
local reservations = { DUE = DUE }

function reservations.under(cap_id) return tonumber(redis.call("HGET", RESERVED, cap_id)) or 0 end

local function count(reservation, sign)
  for _, cap_id in ipairs(reservation.caps) do
    local sum = reservations.under(cap_id) + sign * reservation.estimate
    if sum > 0 then
      redis.call("HSET", RESERVED, cap_id, tx.text(sum))
    else
      redis.call("HDEL", RESERVED, cap_id)
    end
  end
end

function reservations.get(id) return use("usage").read(ALL, id) end

function reservations.keep(id, reservation, hold_ms)
  redis.call("HSET", ALL, id, cmsgpack.pack(reservation))
  redis.call("ZADD", DUE, tx.now + hold_ms, id)
  tx.timer("spending", "expired", tx.now + hold_ms)
end

function reservations.add(id, reservation, hold_ms)
  count(reservation, 1)
  reservations.keep(id, reservation, hold_ms)
end

function reservations.remove(id, reservation)
  count(reservation, -1)
  redis.call("HDEL", ALL, id)
  redis.call("ZREM", DUE, id)
end

-- The reservation, or else the bill by which it was charged as estimated.
function reservations.find(id)
  local reservation = reservations.get(id)
  local packed = not reservation and redis.call("GET", tx.key("estimated", id))
  return reservation, packed and cmsgpack.unpack(packed) or nil
end

-- Put the bill in the place of what `find` gave. Gives the caps, as `charge` does.
function reservations.settle(id, reservation, estimated, bill, line, keep_ms)
  if reservation then reservations.remove(id, reservation) end
  bill.held_at_home = reservation and reservation.held_at_home
  local over = use("charge")(bill, line, keep_ms)
  if not estimated then return over end
  -- Last, since a remote task's home hears of each in turn, and must never count too little.
  redis.call("DEL", tx.key("estimated", id))
  estimated.usage, estimated.held_at_home = { -estimated.usage[use("usage").COST], -1 }, nil
  over = use("charge")(estimated, line, keep_ms)
  for _, cap in ipairs(over) do
    use("caps").lift(cap) -- the estimate may be all that it was reached for
  end
  return over
end

function reservations.await_room(cap, wait_ms)
  local key = tx.key("cap_waited", cap.id)
  if wait_ms > 0 and redis.call("PTTL", key) < wait_ms then redis.call("SET", key, 1, "PX", wait_ms) end
end

function reservations.tell_waiters(cap)
  if redis.call("EXISTS", tx.key("cap_waited", cap.id)) == 0 then return end
  local unspent = cap.limit - cap.spent
  tx.signal("cap_room", { cap.id, unspent, unspent - reservations.under(cap.id) })
end

return reservations
