local check, accept = ...
local space, write = check.space, check.write
local MOST_WRITES, STAGED_BYTES = 200, 1024 * 1024

if write.if_revision or write.lease then
  local detail = "'%s' cannot guard a write to the global space %s, which other regions write to at the same time. "
    .. "Use a patch, or a local space."
  return tx.refuse("invalid_request", string.format(detail, write.lease and "lease" or "if_revision", space.name))
end
if not tx.meta.region then return accept() end

-- An ack is one script, which must queue each of these for the other regions, also values that were sent ahead of it.
local writes = check.writes
writes.staged_bytes = (writes.staged_bytes or 0) + (write.staged and write.staged.size or 0)
writes.global_count = (writes.global_count or 0) + 1
if writes.global_count > MOST_WRITES or writes.staged_bytes > STAGED_BYTES then
  return tx.refuse("too_large", "One ack may have 200 writes to global spaces, whose values add up to 1 MiB.")
end
local sharing = use("sharing")(space)
for region, peer in pairs(sharing.record.peers) do
  if peer.shares ~= false and not write.purge and not use("regions").has_room(region) then return end
end
-- Loading the key may clear it, which must come before a patch reads its value.
if sharing.record.walk then use("global_key")(sharing, write.key) end
accept()
