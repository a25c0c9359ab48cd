local check, accept = ...
local space, write = check.space, check.write
local STAGED_BYTES = 1024 * 1024

if write.if_revision or write.lease then
  local detail = "'%s' cannot guard a write to the global space %s, which other regions write to at the same time. "
    .. "Use a patch, or a local space."
  return tx.refuse("invalid_request", string.format(detail, write.lease and "lease" or "if_revision", space.name))
end
if not tx.meta.region then return accept() end

-- Values that were sent ahead of an ack must still pass through its script, to be queued for the other regions.
local writes = check.writes
writes.staged_bytes = (writes.staged_bytes or 0) + (write.staged and write.staged.size or 0)
if writes.staged_bytes > STAGED_BYTES then
  return tx.refuse("too_large", "The values that one ack writes to global spaces may add up to 1 MiB.")
end
local sharing = use("sharing")(space)
for region, peer in pairs(sharing.record.peers) do
  if peer.shares ~= false and not write.purge and not use("regions").has_room(region) then return end
end
-- Loading the key may clear it, which must come before a patch reads its value.
if sharing.record.walk then use("global_key")(sharing, write.key) end
accept()
