-- The start of the joined program: `use`, and the `tx` that every script works through.
-- Keys:      1 the namespace's meta hash. All other keys share its prefix, and so its Cluster slot.
-- Arguments: 1 the batch of calls, as MessagePack
local batch = cmsgpack.unpack(ARGV[1])
local find_module, find_script, find_hooks -- each gives a list of functions for a name; the loader defines them

-- An empty table with room for 16 fields. `{}` is rehashed five times on its way there, in each batch anew.
local function roomy() return { _ = nil, _ = nil, _ = nil, _ = nil, _ = nil, _ = nil, _ = nil, _ = nil, _ = nil } end

local loaded, hooks = roomy(), {}

local function use(name)
  if not loaded[name] then loaded[name] = find_module(name)[1]() end
  return loaded[name]
end

local prefix = string.sub(KEYS[1], 1, -#"meta" - 1)

local tx = { agent = batch.agent, instance = batch.instance, full = batch.full, meta = roomy(), roomy = roomy }
local reply = { results = {} }
local call = {} -- what the running script has asked for; see dispatch.lua
local running -- the index of the call that is running, or the deferred step
local meta_changes, audit_lines, last_steps, pending_steps = {}, {}, {}, {}

local stored_meta = redis.call("HGETALL", KEYS[1])
for i = 1, #stored_meta, 2 do
  tx.meta[stored_meta[i]] = stored_meta[i + 1]
end

-- Only `move_clock.lua` writes `test_clock_ms`, and only `sidecar dev` and the test harness have that script.
local clock = redis.call("TIME")
local now_us = clock[1] * 1000000 + clock[2] + (tx.meta.test_clock_ms or 0) * 1000
tx.now = math.floor(now_us / 1000)
reply.now = tx.now

local function report(field, item)
  reply[field] = reply[field] or {}
  table.insert(reply[field], item)
end

-- A whole number as text. `tostring` and `..` would round one of 15 digits or more.
-- Also for a command's arguments, since Redis takes several times as long to print a number.
local texts = roomy()
function tx.text(number)
  local text = texts[number]
  if not text then
    text = string.format("%d", number)
    texts[number] = text
  end
  return text
end

function tx.key(kind, name)
  if name then return prefix .. kind .. ":" .. name end
  return prefix .. kind
end

local numbers = roomy() -- of the meta hash, once parsed
function tx.number(field)
  if not numbers[field] then numbers[field] = tonumber(tx.meta[field]) or 0 end
  return numbers[field]
end

-- Set a field of the meta hash; nil removes it.
function tx.set(field, value)
  local kind = type(value)
  -- Refused here, since one value that Redis does not take would fail the write of all fields.
  if value and kind ~= "number" and kind ~= "string" then error("a meta field cannot hold a " .. kind, 2) end
  tx.meta[field] = kind == "number" and tx.text(value) or value
  meta_changes[field], numbers[field] = true, kind == "number" and value % 1 == 0 and value
end

-- A number that only grows. It follows the clock, because a counter would repeat after Redis lost writes.
function tx.fence()
  local fence = math.max(now_us, tx.number("fence") + 1, batch.highest_fence + 1)
  tx.set("fence", fence)
  return fence
end

-- Writes that Redis has lost may have taken fences up to this one, on a clock that was ahead of its own.
function tx.raise_fence(fence)
  if fence > tx.number("fence") then tx.set("fence", fence) end
end

-- Whether the latest fence may be shown before the journal has it: a rebuild goes on above `tx.reserved_fence`.
function tx.is_fence_reserved() return tx.number("fence") <= (tx.reserved_fence or math.huge) end

-- Work is counted in rough microseconds. No call begins once the batch has used the budget. The loops of each call
-- have the budget to themselves, and so have the deferred steps together. So a batch takes about three at most.
local WORK_BUDGET, STEP_WORK = 7000, 30
local spent, stop_at = 0, WORK_BUDGET

-- Count work that commands do not show, such as parsing a long text.
function tx.spend(work) spent = spent + work end

-- A loop that grows with the data ends once this is false, and leaves the rest to its caller or to a timer.
function tx.has_time() return spent < stop_at end

local function next_in_time(list, index)
  if list[index + 1] ~= nil and (index == 0 or spent < stop_at) then return index + 1, list[index + 1] end
end

-- Like `ipairs`, for as long as `tx.has_time`. It always gives the first item, so that work moves on.
function tx.in_time(list) return next_in_time, list, 0 end

local redis = redis

-- The writes of `tx.write` that Redis has yet to get: key -> {members, count, and by command its arguments}.
local unsent, write_error = {}, nil
local MOST_UNSENT = 500 -- for one key; `unpack` has a limit
-- A batch this short is most often about one event, whose writes have none to wait for. So its first ones go at once.
local writes_at_once = #ARGV[1] < 640 and 8 or 0

local function send_command(command, key, arguments)
  -- An error belongs to the calls that wrote, and not to the one that happens to be running.
  local ok, problem = pcall(redis.call, command, key, unpack(arguments))
  if not ok then write_error = problem end
end

-- No member is named twice, so the order is free. Redis searches a small sorted set from its start, which is quickest
-- with the removals done and the highest score first. A ZADD's arguments are reversed for that.
local function send_writes(key)
  local writes = unsent[key]
  unsent[key] = nil
  if writes.HDEL then send_command("HDEL", key, writes.HDEL) end
  if writes.HSET then send_command("HSET", key, writes.HSET) end
  if writes.ZREM then send_command("ZREM", key, writes.ZREM) end
  local scored = writes.ZADD
  if not scored then return end
  local ending = #scored + 1
  for index = 1, #scored / 2 do
    scored[index], scored[ending - index] = scored[ending - index], scored[index]
  end
  send_command("ZADD", key, scored)
end

local function send_all_writes()
  for key in pairs(unsent) do
    send_writes(key)
  end
end

-- HSET, HDEL, ZADD or ZREM of one member, given as text, for a caller who needs no answer. It waits until the batch
-- ends or another command needs the key, so that one command serves many events. `value` is a ZADD's score.
function tx.write(command, key, member, value)
  if writes_at_once > 0 then
    writes_at_once = writes_at_once - 1
    return send_command(command, key, command == "ZADD" and { value, member } or { member, value or nil })
  end
  local writes = unsent[key]
  if writes and (writes.members[member] or writes.count == MOST_UNSENT) then writes = send_writes(key) end
  if not writes then
    writes = { members = {}, count = 0, [command] = false }
    unsent[key] = writes
  end
  writes.members[member], writes.count, spent = true, writes.count + 1, spent + 4
  local arguments = writes[command]
  if arguments then
    local count = #arguments
    arguments[count + 1] = member
    if value then arguments[count + 2] = value end
  else
    writes[command] = value and { member, value } or { member }
  end
end

-- Each command sees the writes before it. It counts as work by itself, and so does the length of its reply.
do
  local send, type, WORK_BY_LENGTH = redis.call, type, { string = 1 / 400, table = 1 / 2 }
  local MANY_KEYS = { COPY = true, DEL = true, EXISTS = true, RENAME = true, SCAN = true, UNLINK = true }
  local function counted(...)
    local command, key, member = ...
    local writes = unsent[key]
    if member and MANY_KEYS[command] then
      send_all_writes()
    elseif writes and (command ~= "HGET" or writes.members[member] or type(member) ~= "string") then
      send_writes(key)
    end
    local answer = send(...)
    local weight = WORK_BY_LENGTH[type(answer)]
    spent = spent + (weight and 5 + #answer * weight or 5)
    return answer
  end
  redis = setmetatable({ call = counted }, { __index = redis })
end

function tx.hook(name, ...)
  local found = hooks[name]
  if not found then
    found = find_hooks(name)
    hooks[name] = found
  end
  for index = 1, #found do
    found[index](...)
  end
end

-- Call the hooks with the subject and a function by which they accept it. True if one did.
function tx.ask(name, subject)
  local is_accepted = false
  tx.hook(name, subject, function() is_accepted = true end)
  return is_accepted
end

-- Run `step(argument)` after all of the batch's scripts, once however many ask under the same label before then.
-- If it fails, so do the calls that asked.
function tx.finally(label, step, argument)
  local pending = pending_steps[label]
  if not pending then
    spent = spent + STEP_WORK -- in advance, so that a batch asks for no more steps than it has time for
    pending = { label, step, argument or false, running } -- from the fourth on: who asked
    pending_steps[label], last_steps[#last_steps + 1] = pending, pending
  elseif pending[#pending] ~= running then
    pending[#pending + 1] = running
  end
end

local seen = {}

-- True the first time that the batch asks under this label.
function tx.first(label)
  local is_first = not seen[label]
  seen[label] = true
  return is_first
end

-- Wake up to `count` of those who wait for the topic, at whichever sidecar.
function tx.wake(topic, count, hint) report("wakes", { topic = topic, count = count, hint = hint }) end

function tx.topic(name) return "topic." .. redis.sha1hex(name) end

-- Tell one sidecar, those that have joined a `tx.topic`, or all. It may be lost. It waits for the journal.
local has_signalled = false
function tx.signal(channel, payload, audience)
  has_signalled = true
  report("signals", { channel = channel, payload = payload, to = audience })
end

-- Tell this sidecar what no caller is shown, such as a measurement. The batch need not wait for the journal over it.
function tx.tell_self(channel, payload)
  report("signals", { channel = channel, payload = payload, to = tx.instance })
end

local timer_bounds = {} -- what this batch has set each timer to at the latest

local function set_timer(mode, kind, name, due, quiet)
  local member = kind .. "\n" .. name
  if (timer_bounds[member] or math.huge) <= due then return end
  if mode == "LT" then timer_bounds[member] = due end
  if redis.call("ZADD", prefix .. "timers", mode, "CH", due, member) == 1 then
    report("timers", { after = due - tx.now, quiet = quiet })
  end
end

-- Have the kind's handler run at `due` at the latest, also if this sidecar dies.
function tx.timer(kind, name, due) set_timer("LT", kind, name, due, false) end

-- Likewise for housekeeping: one that is pending or running is left alone, and only a tick replaces a dead sidecar.
function tx.chore(kind, name, due) set_timer("NX", kind, name, due, true) end

-- A handler's last script calls this, and then sets the timer anew if there is more to do.
function tx.clear_timer(kind, name)
  timer_bounds[kind .. "\n" .. name] = nil
  redis.call("ZREM", prefix .. "timers", kind .. "\n" .. name)
end

local audit_start = '{"time":' .. tx.text(tx.now) .. ',"action":"'

-- Run `work(...)` for this agent, whom its audit records then name: work that it asked for, or the end of its time.
function tx.acting_for(agent, work, ...)
  local before = call.actor
  call.actor = agent or before
  work(...)
  call.actor = before
end

-- Run another script as part of a deferred step. If it refuses, the result is nil.
function tx.run(script, arguments) return find_script(script)[1](arguments) end

function tx.actor() return call.actor or tx.agent end

-- A name as JSON.
local quoted = {}
function tx.quote(name)
  if not quoted[name] then quoted[name] = cjson.encode(name) end
  return quoted[name]
end

-- Record a transition of `agent`, or else of `tx.actor`. `fields` is the inside of a JSON object, without payloads, and
-- `more` a whole object whose fields follow. Lua hashes every string that it makes, so the line is joined only once.
function tx.audit_json(action, agent, fields, more)
  local who, rest = tx.quote(agent or call.actor or tx.agent), more and string.sub(more, 2) or "}"
  local line = audit_start .. action .. '","agent":' .. who .. "," .. fields .. (more and "," or "") .. rest
  audit_lines[#audit_lines + 1] = line
  spent = spent + 15
end

function tx.audit(action, record, agent) tx.audit_json(action, agent, string.sub(cjson.encode(record), 2, -2)) end

-- Put an entry into the outbox, bound for the log: {key, type, body}, or one of the system's own from `tx.announce`.
function tx.emit(entry)
  -- Refused here, since an entry that cannot be read would block the outbox for good.
  if type(entry.key) ~= "string" or type(entry.type) ~= "string" or not (entry.body or entry.notice) then
    error("an entry needs a key, a type and a body", 2)
  end
  call.entries = call.entries or {}
  call.outbox = call.outbox or tx.text(tx.fence())
  table.insert(call.entries, entry)
  spent = spent + 20 + #(entry.body or entry.notice.data) / 100
end

-- The id of the outbox item that this script has filled so far, if any.
function tx.outbox() return call.outbox end

-- Announcements with the same `key` are one event.
function tx.announce(event_type, attributes, data, key)
  local notice = { time = tx.now, agent = tx.agent, attributes = attributes, data = cjson.encode(data) }
  tx.emit({ key = key or tx.text(tx.fence()), type = event_type, notice = notice })
end

-- Have the caller finish an earlier call's outbox item, if it is still there.
function tx.relay(outbox) call.earlier_outbox = outbox end

-- End a script with an API error, before its first write: `return tx.refuse(code, detail)`.
function tx.refuse(code, detail, fields) call.refusal = { code = code, detail = detail, fields = fields } end

-- Take back the refusal of a part of this script, so that the rest can stand.
function tx.take_refusal()
  local refusal = call.refusal
  call.refusal = nil
  return refusal
end

-- A script's result is kept as the receipt of a call with an idempotency key, unless it says that it is not final.
function tx.no_receipt() call.no_receipt = true end

-- Let the caller have this script's result before the journal has its writes. It must show nothing that may not vanish.
function tx.answer_early() call.is_early = true end

-- Say whose data the result may have, so that an erasure finds its receipt. `head` is JSON with `run` and `tenant`.
function tx.concerns(head) call.concerns = head end

-- Whether an erasure under way covers this {run, tenant, sequence or created}.
function tx.is_erased(owner) return tx.meta.erasing ~= nil and tx.ask("erased", owner) end

-- Receipts are the agent's own: another agent's call with the same key is another call.
function tx.receipt_key(receipt, agent) return tx.key("receipt", receipt .. ":" .. (agent or tx.agent)) end

-- Before a grant that nobody heard of is undone. False if a repeat of the call has been told of it, so that it stands.
function tx.withdraw_receipt(receipt)
  local packed = receipt and redis.call("GET", tx.receipt_key(receipt))
  if not packed then return true end
  return not cmsgpack.unpack(packed).replayed and redis.call("DEL", tx.receipt_key(receipt)) == 1
end
