-- The end of the joined program: runs each call of the batch, then writes what they left in `tx`.
-- Result: the reply, as MessagePack. Calls past the work budget are not run, and have no result in it.
local WORK_BUDGET = 50000 -- see `tx.spend`
local RECEIPT_MS = 15 * 60 * 1000
local OUTBOX_SWEEP_MS = 2000
local AUDIT_BLOCK_MS = 400
local AUDIT_ITEM_LINES = 128 -- so that any item fits into a NATS message

-- A batch that sat in a frozen server's socket has been answered with a 503, and must not take effect now.
if batch.not_after and tx.now > batch.not_after then
  reply.late = true
  return cmsgpack.pack(reply)
end

local is_open = tx.meta.state == "open" and tx.meta.epoch == batch.epoch and tx.number("format") == batch.format
local awaited_outbox = {}

if batch.arriving and tx.number("format") == batch.format then use("terms").arrive(batch.arriving) end

local function store_emitted()
  if not call.entries then return nil end
  use("outbox").put(call.outbox, call.entries)
  tx.chore("outbox", "", tx.now + OUTBOX_SWEEP_MS)
  table.insert(awaited_outbox, call.outbox)
  return { id = call.outbox, entries = call.entries }
end

local function run(request)
  local receipt = request.receipt and redis.call("GET", tx.receipt_key(request.receipt))
  if receipt then
    receipt = cmsgpack.unpack(receipt)
    receipt.replayed = true
    redis.call("SET", tx.receipt_key(request.receipt), cmsgpack.pack(receipt), "KEEPTTL")
    tx.hook("replayed", request.script, receipt.value)
    tx.relay(receipt.outbox)
    return receipt.value
  end

  local value = find_script(request.script)[1](request.args)
  store_emitted()
  if request.receipt and not (call.refusal or call.no_receipt) then
    receipt = cmsgpack.pack({ value = value, outbox = call.outbox or call.earlier_outbox })
    redis.call("SET", tx.receipt_key(request.receipt), receipt, "PX", RECEIPT_MS)
  end
  return value
end

for i, request in ipairs(batch.calls) do
  call = {}
  local result = { closed = true }
  if is_open or request.ungated then
    local ok, value = pcall(run, request)
    if ok then
      local entries = call.entries or (call.earlier_outbox and use("outbox").get(call.earlier_outbox))
      local outbox = entries and { id = call.outbox or call.earlier_outbox, entries = entries } or nil
      result = { ran = true, value = value, refusal = call.refusal, outbox = outbox }
    else
      result = { failure = type(value) == "table" and value.err or tostring(value) }
    end
  end
  reply.results[i] = result
  if spent >= WORK_BUDGET then break end
end

call = {}
for _, step in ipairs(last_steps) do -- a step may add more
  pending_steps[step[1]] = nil
  step[2](step[3])
end
reply.outbox = store_emitted()

for first = 1, #audit_lines, AUDIT_ITEM_LINES do
  local last = math.min(first + AUDIT_ITEM_LINES - 1, #audit_lines)
  local lines = table.concat(audit_lines, "\n", first, last)
  local item = { id = tx.fence(), count = last - first + 1, lines = lines, after = awaited_outbox }
  if redis.call("RPUSH", tx.key("audit"), cmsgpack.pack(item)) == 1 then
    tx.chore("audit", "", tx.now + AUDIT_BLOCK_MS)
  end
end

if ask_for_confirmation then ask_for_confirmation() end
if tx.meta.opened and tx.number("fence") > tx.number("term_found") then
  reply.seen = tx.meta.opened .. " " .. (tx.meta.term or "0") .. " " .. tx.meta.fence
end

local updates = {}
for field in pairs(meta_changes) do
  if tx.meta[field] then
    table.insert(updates, field)
    table.insert(updates, tx.meta[field])
  else
    redis.call("HDEL", KEYS[1], field)
  end
end
if #updates > 0 then redis.call("HSET", KEYS[1], unpack(updates)) end

reply.full = tx.meta.full_audit or tx.meta.full_copies
return cmsgpack.pack(reply)
