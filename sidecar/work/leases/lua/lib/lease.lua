-- A lease: up to `permits` holders, and a line of waiters.
--   holders:NAME  hash    token -> {token, agent, fence, since, expires_at, limit_at, ttl_ms, watcher, delivery};
--                         "" -> permits
--   expiry:NAME   sorted  tokens by when they expire
--   leases        sorted  the names of those with a holder or a waiter
local Lease = {}
Lease.__index = Lease

function Lease:holder(token)
  local packed = token ~= "" and redis.call("HGET", self.holders, token)
  return packed and cmsgpack.unpack(packed) or nil
end

function Lease:all_holders(at_most)
  local holders = {}
  for i, token in ipairs(redis.call("ZRANGE", self.expiry, 0, at_most - 1)) do
    holders[i] = self:holder(token)
  end
  return holders
end

function Lease:audit(action, holder)
  local record = { lease = self.name, fence = tx.text(holder.fence), run = holder.run, event = holder.event }
  record.task, record.traceparent = holder.task, holder.traceparent
  local agent = action == "lease.expired" and holder.agent or tx.actor()
  record.holder = holder.agent ~= agent and holder.agent or nil
  tx.audit(action, record, agent)
end

-- Store a holder, to last `ttl_ms` from now but not beyond its limit. Returns what its agent is told.
function Lease:hold(holder, ttl_ms)
  local expires_at = math.min(tx.now + ttl_ms, holder.limit_at or math.huge)
  holder.expires_at = expires_at
  redis.call("HSET", self.holders, holder.token, cmsgpack.pack(holder))
  self.count = self.count + redis.call("ZADD", self.expiry, expires_at, holder.token)
  return { token = holder.token, fence = holder.fence, expires_at = expires_at, left_ms = expires_at - tx.now }
end

-- `outcome` is "released", "expired" or "broken".
function Lease:remove(holder, outcome)
  redis.call("HDEL", self.holders, holder.token)
  self.count = self.count - redis.call("ZREM", self.expiry, holder.token)
  self:audit("lease." .. outcome, holder)
  if holder.watcher then tx.signal("lease_ended", { holder.token, outcome }, holder.watcher) end
end

function Lease:is_idle() return self.count == 0 and self.line.size == 0 end

-- The number of permits is that of the first caller, until the lease is idle again.
function Lease:adopt(permits)
  if self.permits == permits then return end
  self.permits = permits
  redis.call("HSET", self.holders, "", permits)
  redis.call("ZADD", tx.key("leases"), 0, self.name)
end

-- Every script ends with this: it summons whoever may have a permit now, and sets the timer.
function Lease:advance()
  if not self.permits then return end
  local due = self.line:summon(self.permits - self.count, tx.now)
  tx.clear_timer("lease", self.name)
  if self:is_idle() then
    redis.call("DEL", self.holders)
    redis.call("ZREM", tx.key("leases"), self.name)
    return
  end
  local first_expiry = tonumber(redis.call("ZRANGE", self.expiry, 0, 0, "WITHSCORES")[2]) or math.huge
  -- With nobody waiting, the timer only tidies up, and other sidecars need not hear of it.
  local set_timer = self.line.size > 0 and tx.timer or tx.chore
  set_timer("lease", self.name, math.min(due or math.huge, first_expiry))
end

-- True if the token was a holder's.
function Lease:release(token)
  local holder = self:holder(token)
  if holder then self:remove(holder, "released") end
  self:advance()
  return holder ~= nil
end

function Lease:view(at_most)
  local holders, waiters = {}, {}
  for i, holder in ipairs(self:all_holders(at_most)) do
    holders[i] = { agent = holder.agent, fence = holder.fence, since = holder.since, expires_at = holder.expires_at }
  end
  for i, ticket in ipairs(self.line:front(at_most)) do
    waiters[i] = { agent = ticket.agent, since = ticket.since }
  end
  local permits = not self:is_idle() and self.permits or nil
  return {
    name = self.name,
    permits = permits,
    holding = self.count,
    holders = holders,
    waiting = self.line.size,
    waiters = waiters,
  }
end

-- The lease as it stands now: holders whose time is up are gone.
return function(name)
  local lease = setmetatable({ name = name, holders = tx.key("holders", name), expiry = tx.key("expiry", name) }, Lease)
  lease.permits = tonumber(redis.call("HGET", lease.holders, ""))
  lease.line = use("line")("lease", name)
  lease.count = lease.permits and redis.call("ZCARD", lease.expiry) or 0
  if lease.count > 0 then
    for _, token in ipairs(redis.call("ZRANGE", lease.expiry, "-inf", tx.now, "BYSCORE")) do
      lease:remove(lease:holder(token), "expired")
    end
  end
  return lease
end
