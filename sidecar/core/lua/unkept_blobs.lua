-- The next messages of the blobs stream that no script has kept, although they were there an hour ago.
-- Arguments: state (the stream's, if it exists), done (from the last call)
-- Result:    {sequences, done}, or nil at the end of a sweep
local AT_ONCE, SETTLE_AT_ONCE, RETRY_MS = 256, 1000, 4000
local blobs = use("blobs")
local state = args.state or { messages = 0, first_seq = 0, last_seq = 0 }
local mark, next_at = math.min(tx.number("blobs_mark"), state.last_seq), tx.number("blobs_mark_at") + blobs.SWEEP_MS
tx.clear_timer("blobs", "unkept")
if tx.now < next_at then return tx.chore("blobs", "unkept", next_at) end

local swept = math.max(args.done or tx.number("blobs_swept"), state.first_seq - 1)
local known = redis.call("ZCARD", blobs.KEPT) + redis.call("ZCARD", blobs.DROPPED) + tx.number("blobs_settled")
if swept < mark and (args.done or state.messages ~= known) then
  local sequences, done = {}, math.min(swept + AT_ONCE, mark)
  for sequence = swept + 1, done do
    if not blobs.is_kept(sequence) then table.insert(sequences, sequence) end
  end
  tx.set("blobs_swept", swept)
  tx.chore("blobs", "unkept", tx.now + RETRY_MS)
  return { sequences = sequences, done = done }
end

tx.set("blobs_swept", mark)
local passed = math.min(redis.call("ZCOUNT", blobs.KEPT, "-inf", mark), SETTLE_AT_ONCE)
if passed > 0 then
  redis.call("ZREMRANGEBYRANK", blobs.KEPT, 0, passed - 1)
  tx.set("blobs_settled", tx.number("blobs_settled") + passed)
  tx.spend(passed)
  tx.chore("blobs", "unkept", tx.now + RETRY_MS)
  return { sequences = {}, done = mark }
end

tx.set("blobs_mark", state.last_seq)
tx.set("blobs_mark_at", tx.now)
if state.last_seq > mark then tx.chore("blobs", "unkept", tx.now + blobs.SWEEP_MS) end
