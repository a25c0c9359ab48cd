-- A guard for one side effect.
--   once:KEY    hash    token, agent, claimed_at, expires_at, keep_ms, replaced (by a retry), cause (for the audit
--                       trail); then done_at and result. With `is_erased`, it keeps no result.
--                       It is forgotten `keep_ms` after the claim has run out or is done.
--   once_open   sorted  those that are not done, as "<expires_at> <key>"
local COLLECT_MS = 30 * 1000 -- for which those who were waiting can fetch a result, however short `keep` is
local Once = {}
Once.__index = Once

function Once:state()
  if not self.token then return "absent" end
  if self.done_at then return "done" end
  return self.expires_at > tx.now and "in_progress" or "unknown"
end

function Once:listing() return string.format("%015d %s", self.expires_at, self.key) end

function Once:audit(action, agent)
  local record = self.cause and cmsgpack.unpack(self.cause) or {}
  record.key = self.key
  tx.audit(action, record, agent)
end

function Once:clear()
  if self.token then redis.call("ZREM", tx.key("once_open"), self:listing()) end
  redis.call("DEL", self.record)
  self.token, self.doubted = nil, nil
end

function Once:store(claim)
  local fields = {}
  for field, value in pairs(claim) do
    self[field] = value
    table.insert(fields, field)
    table.insert(fields, value)
  end
  redis.call("HSET", self.record, unpack(fields))
  -- A little longer than `keep`, so that the timer finds it and takes it off the list.
  redis.call("PEXPIREAT", self.record, self.expires_at + self.keep_ms + 24 * 3600 * 1000)
  redis.call("ZADD", tx.key("once_open"), 0, self:listing())
end

function Once:claim(token, ttl_ms, keep_ms, cause)
  local replaced = self.token
    and cmsgpack.pack({
      token = self.token,
      agent = self.agent,
      claimed_at = self.claimed_at,
      expires_at = self.expires_at,
      keep_ms = self.keep_ms,
      doubted = self.doubted,
      cause = self.cause,
    })
  self:clear()
  self.cause = nil
  self:store({
    token = token,
    agent = tx.agent,
    claimed_at = tx.now,
    expires_at = tx.now + ttl_ms,
    keep_ms = keep_ms,
    replaced = replaced,
    cause = cause and cmsgpack.pack(cause),
  })
  self:audit("once.claimed")
end

function Once:finish(result)
  self.done_at = tx.now
  redis.call("ZREM", tx.key("once_open"), self:listing())
  redis.call("HSET", self.record, "done_at", tx.now)
  if redis.call("HEXISTS", self.record, "is_erased") == 0 then redis.call("HSET", self.record, "result", result) end
  redis.call("PEXPIRE", self.record, math.max(self.keep_ms, self.line.size > 0 and COLLECT_MS or 0))
  self:audit("once.done")
end

function Once:is_open_for(token) return self.token == token and not self.done_at end

function Once:release()
  self:clear()
  self:audit("once.released")
end

-- A retry that nobody heard of has settled nothing, so the doubt that it replaced comes back.
function Once:undo_claim()
  local replaced = redis.call("HGET", self.record, "replaced")
  self:release()
  self.cause = nil
  if replaced then self:store(cmsgpack.unpack(replaced)) end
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
  local due = line:summon(called, tx.now)
  if state == "in_progress" then due = self.expires_at end
  if state == "unknown" then due = due or self.expires_at + self.keep_ms end
  tx.clear_timer("once", self.key)
  local set_timer = line.size > 0 and tx.timer or tx.chore
  if due then set_timer("once", self.key, due) end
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

local FIELDS = { "token", "agent", "doubted", "cause", "claimed_at", "expires_at", "keep_ms", "done_at" }
local FIRST_NUMBER = 5

return function(key)
  local once = setmetatable({ key = key, record = tx.key("once", key), line = use("line")("once", key) }, Once)
  for i, value in ipairs(redis.call("HMGET", once.record, unpack(FIELDS))) do
    once[FIELDS[i]] = value and (i >= FIRST_NUMBER and tonumber(value) or value) or nil
  end
  -- Not before those who were waiting have been told, or one of them would act.
  local is_forgotten = once:state() == "unknown" and once.expires_at + once.keep_ms <= tx.now and once.line.size == 0
  if is_forgotten then once:clear() end
  return once
end
