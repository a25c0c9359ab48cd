-- Stands in for `redis.call`, and notes the effect of each write as {command, key without the prefix, arguments...}.
-- A rebuild applies these to keys that a snapshot has only partly filled, and long after their deadlines. So an effect
-- names the members that it adds or removes, counts a list from its end, and depends on no clock.
-- Any other command, or use of options, is refused before it writes.
local journal = use("journal")
local redis, state, name_from = journal.redis, journal.state, #journal.prefix + 1
local send, sub = redis.call, string.sub
local commands = {}
local lasting = {} -- keys that are known to have no deadline

local function note(command, key, ...) commands[#commands + 1] = { command, sub(key, name_from), ... } end

local function note_deadline(key)
  local deadline = redis.call("PEXPIRETIME", key)
  lasting[key] = nil
  if deadline == -2 then note("UNLINK", key) end
  if deadline >= 0 then note("PEXPIREAT", key, deadline) end
end

-- Before a write that builds on what the key holds: a rebuild cannot tell by itself whether that had expired.
-- True if the key has a deadline, which is then to be noted after the write.
local function builds_on(key)
  if lasting[key] then return false end
  local deadline = redis.call("PEXPIRETIME", key)
  if deadline ~= -1 then note(deadline == -2 and "UNLINK" or "EXISTS", key) end
  lasting[key] = deadline < 0
  return deadline >= 0
end

local function note_each(command, key, members, step)
  for index = 1, #members, step do
    note(command, key, members[index])
  end
end

local function refuse(command) error("the journal cannot record this use of " .. tostring(command), 0) end

local function move(command, key, target, option, ...)
  if key == target or ... or (option and option ~= "REPLACE") then refuse(command) end
  builds_on(key)
  local answer = option and send(command, key, target, option) or send(command, key, target)
  if answer ~= 0 then
    note(command, key, sub(target, name_from))
    note_deadline(target)
    -- A rebuild may have had only a part of the source, and the scan may be past the target.
    if state.snapshot then redis.call("SADD", tx.key("journal", "unpaged"), target) end
  end
  return answer
end

-- For the writes that most batches do not make. Each case runs the command, notes its effect and returns its answer.
local function call_other(command, key, ...)
  local answer
  if command == "DEL" or command == "UNLINK" then
    answer = send(command, key, ...)
    for _, removed in ipairs(answer > 0 and { key, ... } or {}) do
      note("UNLINK", removed)
    end
  elseif command == "GETDEL" then
    answer = send(command, key)
    if answer then note("UNLINK", key) end
  elseif command == "ZPOPMIN" or command == "SPOP" then
    answer = send(command, key, ...)
    local members = type(answer) == "table" and answer or { answer or nil }
    note_each(command == "SPOP" and "SREM" or "ZREM", key, members, command == "SPOP" and 1 or 2)
  elseif command == "ZREMRANGEBYRANK" then
    local members = redis.call("ZRANGE", key, ...)
    answer = send(command, key, ...)
    note_each("ZREM", key, members, 1)
  elseif command == "LPOP" or (command == "LTRIM" and tonumber((select(2, ...))) == -1) then
    answer = send(command, key, ...)
    local length = redis.call("LLEN", key)
    if length > 0 then note("LTRIM", key, -length, -1) end
    if length == 0 and answer then note("UNLINK", key) end
  elseif command == "RPOP" then
    answer = send(command, key, ...)
    if answer then note(command, key, ...) end
    -- The pager counts a list's items from its end.
    local snapshot, count = state.snapshot, tonumber(... or 1)
    if answer and snapshot and snapshot.key == key and snapshot.kind == "list" then
      snapshot.cursor = math.max(snapshot.cursor - count, 0)
    end
  elseif command == "PEXPIRE" or command == "PEXPIREAT" then
    builds_on(key)
    answer = send(command, key, ...)
    note_deadline(key)
  elseif command == "RENAME" or command == "COPY" then
    answer = move(command, key, ...)
  elseif command == "HINCRBY" or command == "HSETNX" then
    local has_deadline, field = builds_on(key), ...
    answer = send(command, key, ...)
    note("HSET", key, field, redis.call("HGET", key, field))
    if has_deadline then note_deadline(key) end
  else
    refuse(command)
  end
  return answer
end

local real_now = tx.now - tx.number("test_clock_ms")

-- A deadline that is worked out here need not be read back. The effect has it after the value.
local function set_for(key, value, ms)
  local deadline = real_now + ms
  local answer = send("SET", key, value, "PXAT", tx.text(deadline))
  commands[#commands + 1], lasting[key] = { "SET", sub(key, name_from), value, deadline }, nil
  return answer
end

local function set_with_options(key, value, ...)
  local option, ms, more = ...
  if option == "PX" and not more and (tonumber(ms) or 0) >= 1000 then return set_for(key, value, ms) end
  local is_conditional, gets = false, false
  for _, word in ipairs({ ... }) do
    is_conditional, gets = is_conditional or word == "NX", gets or word == "GET"
    if not (word == "PX" or word == "KEEPTTL" or word == "NX" or word == "GET" or word == "PXAT" or tonumber(word)) then
      refuse("SET")
    end
  end
  if is_conditional and gets then refuse("SET") end
  local answer = send("SET", key, value, ...)
  if answer or not is_conditional then
    note("SET", key, value)
    note_deadline(key)
  end
  return answer
end

-- It may change any of its members or none, so each is noted with the score that it has now.
local function zadd_with_options(key, ...)
  local arguments, first, counts_changes = { ... }, 1, false
  while not tonumber(arguments[first]) do
    local word = tostring(arguments[first])
    if not string.find(" NX XX GT LT CH INCR ", " " .. word .. " ", 1, true) then refuse("ZADD") end
    first, counts_changes = first + 1, counts_changes or word == "CH"
  end
  local has_deadline = builds_on(key)
  local answer = send("ZADD", key, ...)
  if answer == 0 and counts_changes then return answer end
  for index = first + 1, #arguments, 2 do
    local score = redis.call("ZSCORE", key, arguments[index])
    if score then note("ZADD", key, score, arguments[index]) end
  end
  if has_deadline then note_deadline(key) end
  return answer
end

-- The writes that are their own effect.
local ADDS, REMOVES, REPLACES = 1, 2, 3
local KINDS = {
  APPEND = ADDS, HSET = ADDS, LPUSH = ADDS, RPUSH = ADDS, SADD = ADDS, ZADD = ADDS,
  HDEL = REMOVES, SREM = REMOVES, ZREM = REMOVES, ZREMRANGEBYSCORE = REMOVES,
  SET = REPLACES,
}
local READS = use("reads")

local function call(command, ...)
  if READS[command] or state.phase ~= "open" then return send(command, ...) end
  local kind, key, first, second = KINDS[command], ...
  if not kind then return call_other(command, ...) end
  if kind == REPLACES and second then return set_with_options(...) end
  if command == "ZADD" and not tonumber(first) then return zadd_with_options(...) end
  local has_deadline = kind == ADDS and builds_on(key)
  local answer = send(command, ...)
  if kind ~= REMOVES or answer > 0 then commands[#commands + 1] = { command, sub(key, name_from), select(2, ...) } end
  if has_deadline then note_deadline(key) end
  return answer
end

return { call = call, commands = commands }
