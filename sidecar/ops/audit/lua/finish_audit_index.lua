-- End a pass of the indexer, and ask for another if the trail is a whole segment ahead of it.
-- Arguments: next (the position that completes the next segment; without it, wait until the trail has grown)
local packed = redis.call("GET", tx.key("audit_head"))
tx.clear_timer("audit_index", "")
if args.next and packed and cmsgpack.unpack(packed).position >= args.next then
  -- The pause leaves room for other work, also while the head is ahead of a stream that has lost its end.
  tx.chore("audit_index", "", tx.now + 100)
end
return true
