-- Stands in for `redis.call`, and notes the effect of each write as {command, key without the prefix, arguments...}.
-- A rebuild applies these to keys that a snapshot has only partly filled, and long after their deadlines. So an effect
-- names the members that it adds or removes, counts a list from its end, and depends on no clock.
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

local function note_length(key)
  local length = redis.call("LLEN", key)
  if length == 0 then return note("UNLINK", key) end
  note("LTRIM", key, -length, -1)
end

local function page_again(key)
  if state.snapshot then redis.call("SADD", tx.key("journal", "unpaged"), key) end
end

local function unclassified(command) error("the journal cannot record this use of " .. tostring(command), 0) end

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
  elseif command == "LPOP" or (command == "LTRIM" and select(2, ...) == -1) then
    answer = send(command, key, ...)
    if answer then note_length(key) end
  elseif command == "PEXPIRE" or command == "PEXPIREAT" then
    builds_on(key)
    answer = send(command, key, ...)
    note_deadline(key)
  elseif command == "RENAME" or command == "COPY" then
    local target = ...
    builds_on(key)
    answer = send(command, key, ...)
    if answer ~= 0 then
      note(command, key, sub(target, name_from))
      note_deadline(target)
      page_again(target)
    end
  elseif command == "HINCRBY" or command == "HSETNX" then
    local has_deadline, field = builds_on(key), ...
    answer = send(command, key, ...)
    note("HSET", key, field, redis.call("HGET", key, field))
    if has_deadline then note_deadline(key) end
  elseif command == "LPUSH" or command == "RPOP" then
    local has_deadline = builds_on(key)
    answer = send(command, key, ...)
    note(command, key, ...)
    if has_deadline then note_deadline(key) end
    -- A list is paged from its end, and these two break the count.
    if state.snapshot and state.snapshot.key == key then state.snapshot.cursor = nil end
  elseif command == "INFO" or command == "TIME" then
    answer = key and send(command, key) or send(command)
  else
    unclassified(command)
  end
  return answer
end

local function set(key, value, option, ...)
  local options = option and " " .. table.concat({ option, ... }, " ") .. " " or ""
  local is_conditional = string.find(options, " NX ", 1, true)
  if string.find(options, " XX ", 1, true) or (is_conditional and string.find(options, " GET ", 1, true)) then
    unclassified("SET")
  end
  local answer
  if option then
    answer = send("SET", key, value, option, ...)
  else
    answer = send("SET", key, value)
  end
  if answer or not is_conditional then
    note("SET", key, value)
    if option then note_deadline(key) end
  end
  return answer
end

-- A ZADD with options may change any of its members or none, so each is noted with the score that it has now.
local function note_scores(key, arguments)
  local first = 1
  while string.find(" NX XX GT LT CH INCR ", " " .. arguments[first] .. " ", 1, true) do
    first = first + 1
  end
  for index = first + 1, #arguments, 2 do
    local score = redis.call("ZSCORE", key, arguments[index])
    if score then note("ZADD", key, score, arguments[index]) end
  end
end

local READS, ADDS, REMOVES = 1, 2, 3
local KINDS = {
  EXISTS = READS, GET = READS, HEXISTS = READS, HGET = READS, HGETALL = READS, HKEYS = READS, HLEN = READS,
  HMGET = READS, HSTRLEN = READS, LINDEX = READS, LLEN = READS, LRANGE = READS, PTTL = READS, SCARD = READS,
  SISMEMBER = READS, SMEMBERS = READS, SRANDMEMBER = READS, STRLEN = READS, ZCARD = READS, ZCOUNT = READS,
  ZRANGE = READS, ZRANK = READS, ZSCORE = READS,
  APPEND = ADDS, HSET = ADDS, RPUSH = ADDS, SADD = ADDS, ZADD = ADDS,
  HDEL = REMOVES, SREM = REMOVES, ZREM = REMOVES, ZREMRANGEBYSCORE = REMOVES,
}

local function call(command, ...)
  local kind = KINDS[command]
  if kind == READS or state.phase ~= "open" then return send(command, ...) end
  if command == "SET" then return set(...) end
  if not kind then return call_other(command, ...) end
  local key, first, second = ...
  local has_deadline = kind == ADDS and builds_on(key)
  local answer = send(command, ...)
  if command == "ZADD" and not tonumber(first) then
    if answer ~= 0 or second ~= "CH" then note_scores(key, { select(2, ...) }) end
  elseif kind == ADDS or answer > 0 then
    local effect = { command, ... }
    effect[2] = sub(key, name_from)
    commands[#commands + 1] = effect
  end
  if has_deadline then note_deadline(key) end
  return answer
end

return { call = call, commands = commands }
