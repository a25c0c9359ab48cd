-- Archived runs whose retention has ended. They come back, and go as any other run does. Serves the timer "expired".
-- Arguments: lost (ids from the last call whose copies NATS does not have)
-- Result:    a list of stubs
local AT_ONCE, RETRY_MS = 16, 4000
local archive, stubs = use("archive"), use("stubs")
for _, id in tx.in_time(args.lost) do
  local stub = stubs.get(id)
  if stub and stub.expires_at <= tx.now then archive.forget_lost(stub) end
end

local expired, next_due = stubs.expired(AT_ONCE)
tx.clear_timer("archive", "expired")
if expired[1] then next_due = tx.now + RETRY_MS end
if next_due then tx.chore("archive", "expired", math.ceil(next_due / 1000) * 1000) end
return expired
