-- Redis's side of the journal: each batch's writes become a record, which waits in the tail until JetStream has it.
-- Keys that begin with `journal` describe this Redis, and are not recorded themselves.
--   journal       string  the state, below
--   journal:tail  list    pieces of records. A piece is its batch's id, a letter, and up to PIECE_BYTES of the record.
-- Pieces are numbered. The state has:
--   phase       "none", "off", "starting" (nothing is recorded yet), "open", or "closed" (until it has caught up)
--   generation  rises each time that the journal is started afresh
--   term        names this history of Redis; `parent` is the one that it grew from, and `server` its replication id
--   last, stored       the numbers of the last piece, and of the last that JetStream is known to have
--   position, head     the sequence and the id of the last message that has been taken in
--   base               the last finished snapshot: {position (where a rebuild starts), total (there), size}
--   wanted_after       a snapshot is due while the base is not beyond this position
--   total, purged      bytes that the stream has ever had, and those of them that have been purged
--   stored_fence       a fence that JetStream is known to have; `next_fence` will be one once `next_piece` is stored
--   appender, append_until, waiting (sidecar -> the piece that it waits for)
local ID_BYTES, PIECE_BYTES, MESSAGE_OVERHEAD = 16, 60 * 1024, 300
local APPEND_MS, IDLE_PIECES, TAIL_BYTES = 250, 32, 64 * 1024 * 1024
local RESERVED_FENCES = 10 * 1000000 -- above the stored one; ten seconds' worth
local redis = { call = redis.call } -- as it is before the recorder wraps it
local STATE, TAIL = tx.key("journal"), tx.key("journal", "tail")

local packed = redis.call("GET", STATE)
local state = packed and cmsgpack.unpack(packed) or { phase = "none", generation = 0 }
local journal = { state = state, redis = redis, TAIL = TAIL, ID_BYTES = ID_BYTES, RESERVED_FENCES = RESERVED_FENCES }
local request, recorder
local pushed = {} -- this batch's pieces

function journal.attach(given, prefix, is_arriving)
  request, journal.prefix = given, prefix
  recorder = use("journal_recorder")
  journal.call = recorder.call
  if is_arriving and state.server and state.server ~= journal.server_id() then journal.close() end
  if state.phase ~= "open" then return end
  journal.full, journal.reserved_fence = use("journal_room").why_full(), (state.stored_fence or 0) + RESERVED_FENCES
end

-- Unlike `server.history_id`, this needs the right to INFO: without it a new history could pass for the old one.
function journal.server_id() return string.match(redis.call("INFO", "replication"), "master_replid:(%w+)") end

function journal.is_own_key(key) return string.sub(key, 1, #STATE + 1) == STATE .. ":" or key == STATE end

function journal.begin_term(phase)
  state.phase, state.term, state.server, state.waiting = phase, request.id, journal.server_id(), {}
  -- A snapshot's cursors are of no use on another server.
  state.is_marked, state.snapshot, state.is_snapshot_asked, state.appender = nil, nil, nil, nil
end

-- Take no more calls until this Redis has all that the journal has, and has shut every other out.
function journal.close()
  if state.phase == "open" then state.parent = state.term end
  state.rebuilder, state.first_replayed = nil, state.position
  journal.begin_term("closed")
end

-- Forget the journal, and keep of the state only what is given.
function journal.reset(kept)
  for field in pairs(state) do
    state[field] = nil
  end
  for field, value in pairs(kept) do
    state[field] = value
  end
  redis.call("UNLINK", TAIL, tx.key("journal", "record"), tx.key("journal", "unpaged"))
end

local function next_generation(above) return math.max(tx.now, state.generation + 1, above + 1) end

-- Have the journal started afresh, from a snapshot of this Redis.
function journal.restart(above)
  if (state.is_wiped or state.replayed) and not state.is_marked then use("terms").cut_short() end
  local is_migration = state.phase == "none" or state.phase == "off" or state.is_migration
  journal.reset({ generation = next_generation(above), limit = state.limit, is_migration = is_migration or nil })
  journal.begin_term("starting")
  tx.timer("journal", "", tx.now + 1000)
end

-- Go back to Redis alone. The timer's handler removes the stream.
function journal.stop(reason)
  journal.reset({ generation = next_generation(0), phase = "off", reason = reason })
  tx.audit("namespace.durability", { durability = "redis", reason = reason })
  tx.timer("journal", "", tx.now)
end

-- Redis is also closed if it is from before the generation that the sidecar has seen.
function journal.is_closed() return state.phase == "closed" or state.generation < request.generation end

-- The letter says whether a piece is the whole record, or its beginning, middle or end. A snapshot's is a capital.
function journal.push(commands, is_page)
  local record, letters = cmsgpack.pack(commands), is_page and "WBME" or "wbme"
  local size = math.min(PIECE_BYTES, request.most_bytes - ID_BYTES - 1)
  local count = math.ceil(#record / size)
  for index = 1, count do
    local place = count == 1 and 1 or index == 1 and 2 or index < count and 3 or 4
    local part = count == 1 and record or string.sub(record, (index - 1) * size + 1, index * size)
    pushed[#pushed + 1] = request.id .. string.sub(letters, place, place) .. part
    redis.call("RPUSH", TAIL, pushed[#pushed])
  end
  local bytes = #record + count * (ID_BYTES + 1)
  state.last, state.tail_bytes = state.last + count, state.tail_bytes + bytes
  return bytes + count * MESSAGE_OVERHEAD
end

-- Why a call may not run at all: {code, detail}.
function journal.refusal(call)
  if state.phase ~= "open" or call.ungated then return nil end
  if journal.full and call.grows then return { code = "storage_full", detail = journal.full } end
  if call.routine then return nil end
  local exhausted = use("journal_room").why_exhausted()
  if exhausted then return { code = "storage_full", detail = exhausted } end
  if state.tail_bytes > TAIL_BYTES then
    return { code = "backend_unavailable", detail = "NATS is not keeping up with the journal. Repeat the call." }
  end
end

local function first_pieces(most_bytes)
  if state.tail_bytes <= most_bytes then
    local is_all_new = #pushed == state.last - state.stored
    return is_all_new and pushed or redis.call("LRANGE", TAIL, "0", "-1"), state.tail_bytes
  end
  local pieces, bytes = {}, 0
  while true do
    for _, piece in ipairs(redis.call("LRANGE", TAIL, #pieces, #pieces + 7)) do
      if bytes > 0 and bytes + #piece > most_bytes then return pieces, bytes end
      pieces[#pieces + 1], bytes = piece, bytes + #piece
    end
    if #pieces >= state.last - state.stored then return pieces, bytes end
  end
end

-- The next message for the stream; see `Head`. The lease only spares other sidecars the same append.
local function take_message(report)
  local left = (state.append_until or 0) - tx.now
  if state.appender and state.appender ~= tx.instance and left > 0 and left <= APPEND_MS then return nil end
  local pieces, bytes = first_pieces(request.most_bytes)
  local total = state.total + bytes + 5 * #pieces + MESSAGE_OVERHEAD
  report.no_room = use("journal_room").why_no_room(total)
  if report.no_room then return nil end
  local last, snapshot = state.stored + #pieces, state.snapshot
  local ends_snapshot = snapshot and snapshot.last and snapshot.last <= last
  state.appender, state.append_until = tx.instance, tx.now + APPEND_MS
  return {
    epoch = tx.meta.epoch,
    generation = state.generation,
    term = state.term,
    id = string.sub(pieces[#pieces], 1, ID_BYTES) .. tx.text(last),
    previous = state.head,
    first = state.stored + 1,
    last = last,
    bytes = bytes,
    total = total,
    base = ends_snapshot and { position = snapshot.position, total = snapshot.total, size = snapshot.size }
      or state.base,
    pieces = pieces,
  }
end

local function tell_waiters(report)
  for instance, number in pairs(state.waiting) do
    if instance ~= tx.instance then
      report.tell = report.tell or {}
      table.insert(report.tell, instance)
    end
    if number <= state.stored then state.waiting[instance] = nil end
  end
end

local function note_stored_fence()
  if state.stored < (state.next_piece or 0) then return end
  state.stored_fence = state.stored == state.last and tx.number("fence") or state.next_fence
  state.next_piece, state.next_fence = state.last, tx.number("fence")
end

local function hand_over(report, waits)
  report.last, report.stored = state.last, state.stored
  if state.last == state.stored then return end
  report.waits = waits or request.waits or state.last - state.stored >= IDLE_PIECES
  if request.can_append and (report.waits or next(state.waiting)) then
    report.message, report.position = take_message(report), state.position
  end
  if report.waits and not (report.message and report.message.last == state.last) then
    state.waiting[tx.instance] = state.last
  end
end

local function record_commands()
  if not recorder.commands[1] then return end
  journal.push(recorder.commands)
  for index = #recorder.commands, 1, -1 do
    recorder.commands[index] = nil
  end
end

-- Only after the batch's record do the keys show exactly what the records before the page add up to.
-- It is apart from `finish`, which must count the record's pieces even if the page fails.
function journal.add_page()
  if state.phase ~= "open" then return end
  record_commands()
  use("journal_pages")()
end

-- The batch's last step, after all its writes. `waits` says that its reply shows something. Gives a `JournalReport`.
function journal.finish(waits)
  local report = {}
  if state.phase == "open" then
    if not state.is_snapshot_asked and use("journal_room").is_snapshot_due() then
      state.is_snapshot_asked = true
      tx.timer("journal", "", tx.now)
    end
    record_commands()
  end
  if request.stored and state.phase == "open" then
    use("journal_replay").take_in(request.stored_at, request.stored)
    if state.appender == tx.instance then state.appender = nil end
    tell_waiters(report)
    report.waits = waits and state.phase ~= "open" -- for a record that will never be stored in this term
  end
  if state.phase == "open" then
    note_stored_fence()
    hand_over(report, waits)
  end

  local now_packed = state.phase ~= "none" and cmsgpack.pack(state)
  if now_packed and now_packed ~= packed then redis.call("SET", STATE, now_packed) end
  report.phase, report.term = journal.is_closed() and "closed" or state.phase, state.term
  report.generation = state.generation
  return report
end

return journal
