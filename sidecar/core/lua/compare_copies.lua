-- Mark those of some records whose copy differs from what Redis has.
-- Arguments: copies = {{kind, name, sha (SHA-1 of the copy's text; empty if there is no copy)}, ...}
-- Result:    {request (the `comparing` that is being served), kinds, done (how many of the copies were compared)}
local MOST_BYTES, RETRY_MS = 2 * 1024 * 1024, 4000
local records, done, bytes = use("records"), 0, 0

while done < #args.copies and bytes < MOST_BYTES do
  done = done + 1
  local kind, name, sha = unpack(args.copies[done])
  local text = records.get(kind, name)
  if (text and redis.sha1hex(text) or "") ~= sha then records.mark_uncopied(kind, name) end
  bytes = bytes + #(text or "")
end
tx.spend(done * 20 + bytes / 100)

-- No other sidecar takes over while this one makes progress.
tx.clear_timer("compare_copies", "")
if tx.meta.comparing then tx.chore("compare_copies", "", tx.now + RETRY_MS) end
return { request = tx.meta.comparing, kinds = redis.call("SMEMBERS", tx.key("record_kinds")), done = done }
