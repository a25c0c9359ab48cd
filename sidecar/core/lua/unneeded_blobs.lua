-- The messages of the blobs stream that no script keeps: those since the last sweep, and then the dropped ones before.
-- Arguments: state (the stream's), cursor ({after (a sequence)}, then {since (a time in `dropped_blobs`), skip})
-- Result:    a page of sequences
local AT_ONCE = 500
local blobs, items = use("blobs"), {}
local at = args.cursor or { after = math.max(tx.number("blobs_swept"), args.state.first_seq - 1) }
if at.after then
  local through = math.min(at.after + AT_ONCE, args.state.last_seq)
  for sequence = at.after + 1, through do
    if not blobs.is_kept(sequence) then table.insert(items, sequence) end
  end
  return { items = items, cursor = through < args.state.last_seq and { after = through } or { since = 0, skip = 0 } }
end

-- By time and not by rank, since the timer removes the first ones meanwhile.
local found = redis.call("ZRANGE", blobs.DROPPED, at.since, "+inf", "BYSCORE", "LIMIT", at.skip, AT_ONCE, "WITHSCORES")
for i = 1, #found, 2 do
  local sequence, due = tonumber(string.match(found[i], "^%d+")), tonumber(found[i + 1])
  if blobs.is_swept(sequence) then table.insert(items, sequence) end
  at.since, at.skip = due, due == at.since and at.skip + 1 or 1
end
return { items = items, cursor = #found == 2 * AT_ONCE and at or nil }
