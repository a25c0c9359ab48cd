-- Stop a claim's clock while its agent waits in place for a step, and let it run again afterwards.
-- Arguments: id, wait_ms (nil at the wait's end)
local deliveries = use("deliveries")
local sub, pointer = deliveries.find_current(args.id)
local claim = sub and pointer.claim
if not claim or claim.state ~= "claimed" then return false end

-- An extend in between has set a time of its own.
local pause = claim.pause or { count = 0 }
if pause.expires_at ~= claim.expires_at then pause.left_ms = claim.expires_at - tx.now end
pause.count = math.max(0, pause.count + (args.wait_ms and 1 or -1))
if args.wait_ms then
  pause.expires_at = math.max(claim.expires_at, tx.now + args.wait_ms + pause.left_ms)
  claim.expires_at = pause.expires_at
elseif pause.count == 0 then
  claim.expires_at = tx.now + pause.left_ms
end
claim.pause, claim.heard_at = pause.count > 0 and pause or nil, tx.now
deliveries.claim(sub, pointer, claim.expires_at - tx.now)
tx.answer_early()
return true
