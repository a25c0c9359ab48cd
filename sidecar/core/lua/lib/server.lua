-- Facts about this Redis that more than one script reports.
local server = {}

-- The eviction policy, unless it is the safe one or this user may not ask.
function server.eviction_policy()
  local info = redis.pcall("INFO", "memory")
  local policy = type(info) == "string" and string.match(info, "maxmemory_policy:([%w-]+)") or nil
  if policy ~= "noeviction" then return policy end
end

-- The bytes that count against maxmemory, and maxmemory. Nil if this user may not ask.
function server.memory()
  local info = redis.pcall("INFO", "memory")
  if type(info) ~= "string" then return nil end
  local function bytes(field) return tonumber(string.match(info, "\n" .. field .. ":(%d+)")) or 0 end
  return bytes("used_memory") - bytes("mem_not_counted_for_evict"), bytes("maxmemory")
end

local function replication(field)
  local info = redis.pcall("INFO", "replication")
  return type(info) == "string" and string.match(info, field .. ":(%w+)") or nil
end

-- Changes with every restart and promotion. Nil if this user may not ask.
function server.history_id() return replication("master_replid") end

function server.has_fewer_replicas(wanted) return (tonumber(replication("connected_slaves")) or wanted) < wanted end

-- Redis 8 answers only for a number of arguments that the command takes.
local function may_run(command, key)
  local arguments = { key, key, key, key, key }
  for _, count in ipairs({ 3, 2, 1, 0, 4 }) do
    local fits, is_allowed = pcall(redis.acl_check_cmd, command, unpack(arguments, 1, count))
    if fits then return is_allowed end
  end
  return redis.acl_check_cmd(command, unpack(arguments))
end

-- Those of the commands that this user may not run on the namespace's keys.
function server.forbidden(commands)
  local forbidden, key = {}, tx.key("any")
  for _, command in ipairs(commands) do
    if not may_run(command, key) then table.insert(forbidden, command) end
  end
  return forbidden
end

-- Negative if it is overdue.
function server.next_timer_ms()
  local due = redis.call("ZRANGE", tx.key("timers"), 0, 0, "WITHSCORES")[2]
  if due then return due - tx.now end
end

return server
