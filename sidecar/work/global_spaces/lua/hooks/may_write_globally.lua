local check, accept = ...
local space, write = check.space, check.write
local MOST_WRITES, MOST_BYTES = 100, 512 * 1024

if write.if_revision or write.lease then
  local detail = "'%s' cannot guard a write to the global space %s, which other regions write to at the same time. "
    .. "Use a patch, or a local space."
  return tx.refuse("invalid_request", string.format(detail, write.lease and "lease" or "if_revision", space.name))
end
if not tx.meta.region then return accept() end

-- An ack is one script, which must queue each of these for the other regions, also values that were sent ahead of it.
local writes = check.writes
local size = write.staged and write.staged.size or #(write.patch or write.value or "")
writes.global_bytes = (writes.global_bytes or 0) + size
writes.global_count = (writes.global_count or 0) + 1
if writes.global_count > MOST_WRITES or writes.global_count > 1 and writes.global_bytes > MOST_BYTES then
  return tx.refuse("too_large", "One ack may have 100 writes to global spaces, which add up to 512 KiB.")
end
local sharing = use("sharing")(space)
for region, peer in pairs(sharing.record.peers) do
  if peer.shares ~= false and not write.purge and not use("regions").has_room(region) then return end
end
-- Loading the key may clear it, which must come before a patch reads its value.
if sharing.record.walk then use("global_key")(sharing, write.key) end
accept()
