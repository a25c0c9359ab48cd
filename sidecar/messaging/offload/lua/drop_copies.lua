-- Drop the copies that have been released, or those of a deleted subscription.
-- Arguments: owner ("released" or an incarnation)
-- Result:    whether to call again
local AT_ONCE, RETRY_MS = 200, 4000
local key, dropped = tx.key("copies_of", args.owner), 0
local found = redis.call("ZRANGE", key, 0, AT_ONCE - 1, "WITHSCORES")
for index = 1, #found, 2 do
  if redis.call("ZCOUNT", tx.key("unburied"), found[index + 1], found[index + 1]) == 0 then
    redis.call("ZREM", key, found[index])
    use("blobs").drop(found[index])
    dropped = dropped + 1
  end
end
tx.clear_timer("offload", args.owner)
if redis.call("EXISTS", key) == 0 then return false end
tx.chore("offload", args.owner, tx.now + RETRY_MS)
return dropped > 0
