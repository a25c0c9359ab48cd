-- A guard for one side effect.
--   once:KEY    hash    token, agent, claimed_at, expires_at, keep_ms; then done_at and result. It expires `keep_ms` after
--                       the claim has run out or is done.
--   once_open   sorted  those that are not done, as "<expires_at> <key>"
local Once = {}
Once.__index = Once

function Once:state()
  if not self.token then return "absent" end
  if self.done_at then return "done" end
  return self.expires_at > tx.now and "in_progress" or "unknown"
end

function Once:listing() return string.format("%015d %s", self.expires_at, self.key) end

function Once:audit(action, agent) tx.audit(action, { key = self.key }, agent) end

function Once:clear()
  if self.token then redis.call("ZREM", tx.key("once_open"), self:listing()) end
  redis.call("DEL", self.record)
  self.token, self.doubted = nil, nil
end

function Once:claim(token, ttl_ms, keep_ms)
  self:clear()
  self.token, self.expires_at, self.keep_ms = token, tx.now + ttl_ms, keep_ms
  redis.call("HSET", self.record, "token", token, "agent", tx.agent, "claimed_at", tx.now,
    "expires_at", self.expires_at, "keep_ms", keep_ms)
  -- A little longer than `keep`, so that the timer finds it and takes it off the list.
  redis.call("PEXPIREAT", self.record, self.expires_at + keep_ms + 24 * 3600 * 1000)
  redis.call("ZADD", tx.key("once_open"), 0, self:listing())
  self:audit("once.claimed")
end

function Once:finish(result)
  self.done_at = tx.now
  redis.call("ZREM", tx.key("once_open"), self:listing())
  redis.call("HSET", self.record, "done_at", tx.now, "result", result)
  redis.call("PEXPIRE", self.record, self.keep_ms)
  self:audit("once.done")
end

-- True if the token's claim was still open.
function Once:release(token)
  local is_own = self.token == token and not self.done_at
  if is_own then
    self:clear()
    self:audit("once.released")
  end
  self:advance()
  return is_own
end

-- Every script ends with this: it summons whoever has something to learn, and sets the timer.
function Once:advance()
  local state, line = self:state(), self.line
  if state == "unknown" and not self.doubted then
    redis.call("HSET", self.record, "doubted", 1)
    self:audit("once.unknown", self.agent)
  end
  -- A free key is for the first in line. An outcome, known or not, is news for all of them.
  local called = state == "absent" and 1 or state == "in_progress" and 0 or line.size
  local due = line:summon(line:front(called), tx.now) or math.huge
  if state == "in_progress" then due = self.expires_at end
  if state == "unknown" then due = math.min(due, self.expires_at + self.keep_ms) end
  tx.clear_timer("once", self.key)
  if due < math.huge then (line.size > 0 and tx.timer or tx.chore)("once", self.key, due) end
end

function Once:view(with_result)
  return {
    key = self.key,
    state = self:state(),
    agent = self.token and self.agent,
    claimed_at = self.token and self.claimed_at,
    expires_at = self.token and self.expires_at,
    done_at = self.done_at,
    result = with_result and self.done_at and redis.call("HGET", self.record, "result") or nil,
  }
end

local FIELDS = { "token", "agent", "doubted", "claimed_at", "expires_at", "keep_ms", "done_at" }
local FIRST_NUMBER = 4

return function(key)
  local once = setmetatable({ key = key, record = tx.key("once", key), line = use("line")("once", key) }, Once)
  for i, value in ipairs(redis.call("HMGET", once.record, unpack(FIELDS))) do
    once[FIELDS[i]] = value and (i >= FIRST_NUMBER and tonumber(value) or value) or nil
  end
  if once:state() == "unknown" and once.expires_at + once.keep_ms <= tx.now then once:clear() end
  return once
end
