-- Takes in the stream's messages in order: to confirm this Redis's own records, and to apply those it lacks.
--   journal:record    string  the pieces so far of a record that is being applied
--   journal:extended  set     keys whose deadline is put off until the replay ends, since a later record may extend it
-- While `state.filling` is set, Redis has only a part of the snapshot that begins at that position.
local EXTENSION_MS = 4e14
local journal = use("journal")
local redis, state, prefix, ID_BYTES = journal.redis, journal.state, journal.prefix, journal.ID_BYTES
local RECORD, EXTENDED = tx.key("journal", "record"), tx.key("journal", "extended")
local send = redis.call
local replay = {}

local function expire(key, deadline)
  if redis.call("PEXPIREAT", key, tx.text(deadline + EXTENSION_MS)) == 1 then redis.call("SADD", EXTENDED, key) end
end

local function apply(record)
  local commands, more = cmsgpack.unpack(record)
  if more ~= nil or (next(commands) and not commands[1]) then error("it is not one list", 0) end
  for _, effect in ipairs(commands) do
    local command, key = effect[1], prefix .. effect[2]
    if command == "PEXPIREAT" then
      expire(key, effect[3])
    elseif command == "SET" and effect[4] then
      redis.call("SET", key, effect[3])
      expire(key, effect[4])
    elseif command == "EXISTS" then
      if not state.filling and redis.call("EXISTS", key) == 0 then error("a key has expired too early", 0) end
    elseif command == "RENAME" or command == "COPY" then
      redis.call("UNLINK", prefix .. effect[3])
      if redis.call("EXISTS", key) == 1 then send(command, key, prefix .. effect[3]) end
    else
      send(command, key, unpack(effect, 3))
    end
  end
end

local function apply_piece(piece)
  local letter = string.sub(piece, ID_BYTES + 1, ID_BYTES + 1)
  local place = string.lower(letter)
  if not string.find(place, "[wbme]") then error("a piece is of no known kind", 0) end
  -- A Redis that is whole has no use for pages, and an unfinished snapshot would leave its lists cut short.
  if place ~= letter and not state.filling then return end
  local part = string.sub(piece, ID_BYTES + 2)
  if place == "w" then return apply(part) end
  if place == "b" then return redis.call("SET", RECORD, part) end
  if redis.call("EXISTS", RECORD) == 0 then
    return state.filling or error("it lacks its beginning", 0) -- a rebuild may start in the middle of one
  end
  redis.call("APPEND", RECORD, part)
  if place == "e" then apply(redis.call("GETDEL", RECORD)) end
end

local function apply_pieces(message, first)
  if #message.pieces ~= message.last - message.first + 1 then error("its message has other pieces than it says", 0) end
  for index = first, #message.pieces do
    apply_piece(message.pieces[index])
  end
end

-- Redis has writes that the journal has not, or the reverse, so only a rebuild from nothing will do.
local function diverge(reason)
  if state.phase == "open" then journal.close() end
  state.diverged = reason
end

-- Ids are unique, so if the last piece that both have is the same, then so are all before it.
local function has_same_pieces(message, count)
  local id = message.first + count - 1 == message.last and message.id or message.pieces[count]
  return string.sub(redis.call("LINDEX", journal.TAIL, count - 1), 1, ID_BYTES) == string.sub(id, 1, ID_BYTES)
end

local function take_records(message)
  if not state.head then
    state.last, state.stored = message.first - 1, message.first - 1 -- the first message of a rebuild
  elseif message.previous ~= state.head then
    return diverge("a message does not follow the one before it")
  end
  if state.phase == "open" and message.last > state.last then return journal.close() end
  local known = math.min(message.last, state.last) - state.stored
  if known > 0 and not has_same_pieces(message, known) then return diverge("Redis has writes of its own") end
  redis.call("LTRIM", journal.TAIL, known, -1)
  state.tail_bytes = message.last < state.last and state.tail_bytes - message.bytes or 0
  if message.last > state.last then
    local is_applied, problem = pcall(apply_pieces, message, known + 1)
    if not is_applied then
      local cause = string.gsub(type(problem) == "table" and problem.err or problem, "^user_script:%d+: ", "")
      return diverge("a record cannot be replayed (" .. cause .. ")")
    end
    state.last, state.replayed = message.last, (state.replayed or 0) + message.last - state.last
  end
  state.stored, state.total, state.is_restored = message.last, message.total, nil
  local base = message.base
  if base and base.position > (state.base and state.base.position or 0) then
    state.base, state.snapshot, state.is_migration = base, nil, nil
    if state.filling and base.position >= state.filling then state.filling = nil end
  end
  return true
end

-- Any other Redis's marker shuts this one out, until it has appended a later one.
local function take_marker(message)
  local is_own = message.term == state.term
  if state.phase == "open" then return is_own or journal.close() end
  state.is_marked, state.is_restored = is_own or nil, state.is_restored or message.is_restored
  return true
end

-- Only the message that follows the last one counts. An open Redis applies nothing, and closes instead.
function replay.take_in(position, message)
  if position ~= state.position + 1 or state.diverged then return end
  if message.generation ~= state.generation then return diverge("the journal has been started afresh") end
  if not (message.last and take_records or take_marker)(message) then return end
  state.position = position
  -- A rebuild takes its numbers from the first records, so markers before those leave no head.
  if message.last or state.head then state.head = message.id end
end

-- Give keys their own deadlines back, for as long as there is time. True once all have them.
function replay.end_extensions()
  redis.call("UNLINK", RECORD)
  repeat
    local keys = redis.call("SPOP", EXTENDED, 100)
    for _, key in ipairs(keys) do
      local deadline = redis.call("PEXPIRETIME", key)
      if deadline > EXTENSION_MS then redis.call("PEXPIREAT", key, tx.text(deadline - EXTENSION_MS)) end
    end
    if not keys[1] then return true end
  until not tx.has_time()
  return false
end

return replay
