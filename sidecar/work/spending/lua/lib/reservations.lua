-- What open calls have set aside. A reservation is {estimate, caps (their ids), owner, provider, model, graced}.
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
