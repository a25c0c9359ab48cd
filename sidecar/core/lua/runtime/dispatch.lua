-- The end of the joined program: runs each call of the batch, then writes what they left in `tx`.
-- Redis undoes nothing after an error, so each piece runs protected, and a failed one skips no other.
-- Result: the reply, as MessagePack. Calls past the work budget are not run, and have no result in it.
local RECEIPT_MS = 15 * 60 * 1000
local OUTBOX_SWEEP_MS = 2000
local AUDIT_BLOCK_MS = 400
local AUDIT_ITEM_LINES = 128 -- so that any item fits into a NATS message

-- A batch that sat in a frozen server's socket has been answered with a 503, and must not take effect now.
if batch.not_after and tx.now > batch.not_after then
  reply.late = true
  return cmsgpack.pack(reply)
end

-- No batch runs without the hooks of a feature that is in use. The sidecar sends it again, with the right program.
local has_features = tx.meta.features == batch.features
if not has_features and not batch.cannot_switch then
  reply.features = tx.meta.features or ""
  return cmsgpack.pack(reply)
end
if batch.unverified then reply.verified = #use("server").forbidden(batch.unverified) == 0 end

local is_readable = tx.meta.format and tx.number("format") <= batch.format
local is_open = tx.meta.state == "open" and tx.meta.epoch == batch.epoch and is_readable and has_features
is_open = is_open and reply.verified ~= false
local awaited_outbox = {}

-- The journal records every write from here on. While Redis is behind it, nothing else may write.
local journal
if batch.journal then
  tx.hook("journal", batch.journal, prefix, batch.arriving, function(it) journal = it end)
  redis.call, tx.full, tx.reserved_fence = journal.call, tx.full or journal.full, journal.reserved_fence
end
local function is_behind() return journal and journal.is_closed() end

if batch.arriving and is_readable then
  local is_unjournalled = journal and batch.calls[1] and batch.calls[1].unjournalled
  reply.arrive_again = is_unjournalled or is_behind() or not has_features or nil
  if not reply.arrive_again then use("terms").arrive(batch.arriving, batch.not_after) end
end

-- Adds the innermost places in the stack to an error. One from `redis.call` names none by itself.
local function locate(problem)
  local places = {}
  for level = 3, 9 do
    local _, place = pcall(error, "", level)
    places[#places + 1] = string.match(place, "user_script:%d+")
  end
  local message = type(problem) == "table" and problem.err or tostring(problem)
  return message .. " (at " .. table.concat(places, ", ", 1, math.min(#places, 5)) .. ")"
end

local function store_emitted()
  use("outbox").put(call.outbox, call.entries)
  table.insert(awaited_outbox, call.outbox)
  tx.chore("outbox", "", tx.now + OUTBOX_SWEEP_MS)
end

local request, step -- what is running: `xpcall` passes no arguments
local scripts = {}

local function run()
  local receipt = request.receipt and redis.call("GET", tx.receipt_key(request.receipt))
  local value
  if receipt then
    receipt = cmsgpack.unpack(receipt)
    receipt.replayed = true
    redis.call("SET", tx.receipt_key(request.receipt), cmsgpack.pack(receipt), "KEEPTTL")
    tx.hook("replayed", request.script, receipt.value, request.args)
    tx.relay(receipt.outbox)
    value = receipt.value
  else
    local name = request.script
    scripts[name] = scripts[name] or find_script(name)[1] or error("there is no script " .. name)
    value = scripts[name](request.args)
    if request.receipt and not (call.refusal or call.no_receipt) then
      receipt = cmsgpack.pack({ value = value, outbox = call.outbox or call.earlier_outbox, concerns = call.concerns })
      redis.call("SET", tx.receipt_key(request.receipt), receipt, "PX", RECEIPT_MS)
      call.has_receipt = true
    end
  end
  local entries = call.earlier_outbox and use("outbox").get(call.earlier_outbox)
  local outbox = entries and { id = call.earlier_outbox, entries = entries } or nil
  return { ran = true, value = value, refusal = call.refusal, outbox = outbox }
end

local function run_step() step[2](step[3] or nil) end

local receipts -- of this batch's making: receipt -> the index of its call

-- Run `work`. If it fails, so do the calls of `whose`; see `blame`.
local function protect(work, name, whose)
  local ok, problem = xpcall(work, locate)
  if not ok then
    report("failures", { script = name, error = problem })
    use("blame")(batch.calls, reply.results, receipts, whose)
  end
end

for i = 1, #batch.calls do
  request, call, running, stop_at = batch.calls[i], {}, i, spent + WORK_BUDGET
  tx.agent = request.agent or batch.agent
  local refusal = journal and journal.refusal(request)
  if not (request.unjournalled or ((is_open or request.ungated) and not is_behind())) then
    reply.results[i] = { closed = true, early = true }
  elseif refusal then
    reply.results[i] = { refusal = refusal, early = true }
  else
    local ok, result = xpcall(run, locate)
    if not ok then
      report("failures", { script = request.script, error = result })
      result = { failed = true }
    end
    reply.results[i] = result
    if call.has_receipt then
      receipts = receipts or {}
      receipts[request.receipt] = i
    end
    -- Also after an error: the writes that came with these entries stand.
    if call.entries then
      result.outbox = { id = call.outbox, entries = call.entries }
      protect(store_emitted, request.script, i)
    end
    if journal then result.early = (call.is_early or request.unjournalled) and not result.outbox end
  end
  if spent >= WORK_BUDGET then break end
end

call, spent, stop_at, tx.agent = {}, 0, WORK_BUDGET, batch.agent
for _, next_step in ipairs(last_steps) do -- a step may add more
  step, running = next_step, next_step
  pending_steps[step[1]] = nil
  protect(run_step, "(deferred)", step)
end
if call.entries then
  reply.outbox = { id = call.outbox, entries = call.entries }
  protect(store_emitted, "(closing)")
end

send_all_writes()
if write_error then protect(function() error(write_error, 0) end, "(closing)") end

if audit_lines[1] then
  protect(function()
    for first = 1, #audit_lines, AUDIT_ITEM_LINES do
      local last = math.min(first + AUDIT_ITEM_LINES - 1, #audit_lines)
      local lines = table.concat(audit_lines, "\n", first, last)
      local item = { id = tx.fence(), count = last - first + 1, lines = lines, after = awaited_outbox }
      if redis.call("RPUSH", tx.key("audit"), cmsgpack.pack(item)) == 1 then
        tx.chore("audit", "", tx.now + AUDIT_BLOCK_MS)
      end
    end
  end, "(closing)")
end

if ask_for_confirmation and not is_behind() then protect(ask_for_confirmation, "(closing)") end
if tx.meta.opened and tx.number("fence") > tx.number("term_found") then
  reply.seen = tx.meta.opened .. " " .. (tx.meta.term or "0") .. " " .. tx.meta.fence
end

if next(meta_changes) then
  protect(function()
    local updates = {}
    for field in pairs(meta_changes) do
      if tx.meta[field] then
        updates[#updates + 1] = field
        updates[#updates + 1] = tx.meta[field]
      else
        redis.call("HDEL", KEYS[1], field)
      end
    end
    if updates[1] then redis.call("HSET", KEYS[1], unpack(updates)) end
  end, "(closing)")
end

if journal then
  if journal.wants_page then protect(journal.add_page, "(closing)") end
  local waits = has_signalled or reply.outbox ~= nil
  for _, result in ipairs(reply.results) do
    waits = waits or not result.early
  end
  protect(function() reply.journal = journal.finish(waits) end, "(closing)")
end

reply.full = tx.meta.full_audit or tx.meta.full_copies or (journal and journal.full)
return cmsgpack.pack(reply)
