-- The next dropped messages to delete from the blobs stream.
-- Arguments: done (from the last call)
-- Result:    {sequences, doubtful, done}, or nil when there are no more yet
local AT_ONCE, RETRY_MS = 256, 4000
local blobs = use("blobs")
if args.done then redis.call("ZREM", blobs.DROPPED, unpack(args.done)) end

local due = redis.call("ZRANGE", blobs.DROPPED, "-inf", tx.now, "BYSCORE", "LIMIT", 0, AT_ONCE)
local sequences, doubtful = {}, {}
for _, member in ipairs(due) do
  local digits, id = string.match(member, "^(%d+):(.*)$")
  local sequence = tonumber(digits)
  -- If NATS has lost messages, the sequence may be another blob's by now.
  if blobs.is_swept(sequence) then
    table.insert(doubtful, { sequence, id })
  elseif not blobs.is_kept(sequence) then
    table.insert(sequences, sequence)
  end
end

tx.clear_timer("blobs", "dropped")
local next_due = redis.call("ZRANGE", blobs.DROPPED, 0, 0, "WITHSCORES")[2]
if next_due then tx.chore("blobs", "dropped", math.max(tonumber(next_due), tx.now + RETRY_MS)) end
return due[1] and { sequences = sequences, doubtful = doubtful, done = due } or nil
