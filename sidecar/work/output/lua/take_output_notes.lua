-- Arguments: root; through (the id up to which its notes are stored), last (a sequence that the stream has reached)
-- Result:    the next notes
local AT_ONCE, MOST_BYTES = 64, 256 * 1024
local key, found, bytes = tx.key("output_notes", args.root), {}, 0
if args.through then
  redis.call("ZREMRANGEBYSCORE", key, "-inf", tx.text(args.through))
  tx.set("output_last", args.last)
end
while #found < AT_ONCE and bytes < MOST_BYTES do
  local packed = redis.call("ZRANGE", key, #found, #found)[1]
  if not packed then break end
  found[#found + 1], bytes = cmsgpack.unpack(packed), bytes + #packed
  tx.spend(10 + #packed / 100)
end
if not found[1] then
  redis.call("SREM", tx.key("output_due"), args.root)
  tx.clear_timer("output", args.root)
  tx.answer_early() -- to relay a note again changes nothing
end
return found
