-- The next messages of the archive that may be of no more use. Serves the timer "dropped".
-- Arguments: state (the stream's, if it exists), done (from the last call)
-- Result:    {sequences, done}, or nil when there are no more yet
local AT_ONCE, RETRY_MS = 32, 4000
local archive, state = use("archive"), args.state or { first_seq = 0, last_seq = 0 }
for _, done in ipairs(args.done or {}) do
  if redis.call("ZREM", archive.DROPPED, done.member) == 1 and done.rest then
    redis.call("ZADD", archive.DROPPED, tx.now, done.rest)
  end
end

local sequences, done = {}, {}
for _, member in ipairs(redis.call("ZRANGE", archive.DROPPED, "-inf", tx.now, "BYSCORE", "LIMIT", 0, AT_ONCE)) do
  if #sequences == AT_ONCE then break end
  local first, last, token = string.match(member, "(%d+) (%d+) (%d+)")
  first, last = math.max(first, state.first_seq, 1), math.min(last, state.last_seq)
  local through = math.min(last, first + AT_ONCE - #sequences - 1)
  for sequence = first, through do
    table.insert(sequences, { sequence, tonumber(token) })
  end
  local rest = through < last and string.format("%d %d %s", through + 1, last, token) or nil
  table.insert(done, { member = member, rest = rest })
end

tx.clear_timer("archive", "dropped")
local next_due = tonumber(redis.call("ZRANGE", archive.DROPPED, 0, 0, "WITHSCORES")[2])
-- `archive.drop` leaves a pending timer alone, so this one is never far off.
if next_due then
  tx.chore("archive", "dropped", math.min(math.max(next_due, tx.now + RETRY_MS), tx.now + archive.DROP_MS))
end
return done[1] and { sequences = sequences, done = done } or nil
