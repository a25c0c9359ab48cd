-- Adds a page of the snapshot to the tail: commands that put keys, or parts of a large one, as they are now.
-- Other records come between the pages, so a rebuild replays both, in order, from where the snapshot began.
--   journal:unpaged  set  keys that the scan has found, or that have been renamed since, and are yet to be paged
-- `state.snapshot` has {position, total, size, began, scan (the cursor, until it is through), key, kind, cursor, last}.
local KEYS_AT_ONCE, MEMBERS_AT_ONCE, ARGUMENTS = 100, 100, 200
local LARGE_AT_ONCE = 3 -- fields and items, each of which may be a megabyte
local journal = use("journal")
local redis, state, name_from = journal.redis, journal.state, #journal.prefix + 1
local UNPAGED = tx.key("journal", "unpaged")
local commands = {}

local function add(command, key, ...)
  commands[#commands + 1] = { command, string.sub(key, name_from), ... }
  tx.spend(10)
end

-- Joins the last command, if that is the same one.
local function extend(command, key, ...)
  local last = commands[#commands]
  if not last or last[1] ~= command or #last > ARGUMENTS or last[2] ~= string.sub(key, name_from) then
    add(command, key)
    last = commands[#commands]
  end
  for index = 1, select("#", ...) do
    local value = select(index, ...)
    last[#last + 1] = value
    tx.spend(1 + #value / 100)
  end
end

local function going_on(cursor) return cursor ~= "0" and cursor or nil end

-- Each adds a part of the key, and returns the cursor to go on from, if there is more.
local pagers = {}

function pagers.string(key)
  local value = redis.call("GET", key)
  add("SET", key, value)
  tx.spend(#value / 100)
end

function pagers.hash(key, cursor)
  local found = redis.call("HSCAN", key, cursor or 0, "COUNT", LARGE_AT_ONCE)
  for index = 1, #found[2], 2 do
    extend("HSET", key, found[2][index], found[2][index + 1])
  end
  return going_on(found[1])
end

function pagers.set(key, cursor)
  local found = redis.call("SSCAN", key, cursor or 0, "COUNT", MEMBERS_AT_ONCE)
  for _, member in ipairs(found[2]) do
    extend("SADD", key, member)
  end
  return going_on(found[1])
end

function pagers.zset(key, cursor)
  local found = redis.call("ZSCAN", key, cursor or 0, "COUNT", MEMBERS_AT_ONCE)
  for index = 1, #found[2], 2 do
    extend("ZADD", key, found[2][index + 1], found[2][index])
  end
  return going_on(found[1])
end

-- From the end. The cursor is how many items at the end of the rebuilt list are right; any before those are cut off.
function pagers.list(key, paged, is_resumed)
  paged = paged or 0
  if paged == 0 then
    add("UNLINK", key)
  elseif is_resumed then
    add("LTRIM", key, -paged, -1)
  end
  local length = redis.call("LLEN", key)
  local items = length > paged and redis.call("LRANGE", key, -paged - LARGE_AT_ONCE, -paged - 1) or {}
  for index = #items, 1, -1 do
    extend("LPUSH", key, items[index])
  end
  return length > paged + #items and paged + #items or nil
end

-- Goes on with `snapshot.key` for as long as there is time, and clears it if it is through.
local function page_key(snapshot)
  local key, is_resumed = snapshot.key, true
  local kind = redis.call("TYPE", key).ok
  if kind ~= snapshot.kind then snapshot.cursor = nil end
  if kind ~= "none" then
    repeat
      snapshot.cursor, is_resumed = pagers[kind](key, snapshot.cursor, is_resumed), false
    until not (snapshot.cursor and tx.has_time())
    local deadline = redis.call("PEXPIRETIME", key)
    if deadline >= 0 then add("PEXPIREAT", key, deadline) end
  end
  snapshot.key, snapshot.kind = snapshot.cursor and key, snapshot.cursor and kind
end

local function fill(snapshot)
  local found = {}
  repeat
    snapshot.key = snapshot.key or table.remove(found) or redis.call("SPOP", UNPAGED) or nil
    if snapshot.key and journal.is_own_key(snapshot.key) then
      snapshot.key = nil
    elseif snapshot.key then
      page_key(snapshot)
    elseif snapshot.scan then
      local scanned = redis.call("SCAN", snapshot.scan, "MATCH", journal.prefix .. "*", "COUNT", KEYS_AT_ONCE)
      snapshot.scan, found = going_on(scanned[1]), scanned[2]
      tx.spend(KEYS_AT_ONCE)
    else
      return true
    end
  until not tx.has_time()
  if found[1] then redis.call("SADD", UNPAGED, unpack(found)) end
end

return function()
  local snapshot = state.snapshot
  state.snapshot = nil -- an error must end the snapshot, whose cursors would be past what was not stored
  local is_through = fill(snapshot)
  if is_through or commands[1] then snapshot.size = snapshot.size + journal.push(commands, true) end
  if is_through then
    snapshot.last, state.snapshot_at, state.snapshot_ms = state.last, tx.now, tx.now - snapshot.began
  end
  state.snapshot = snapshot
end
