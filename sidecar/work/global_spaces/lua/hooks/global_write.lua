-- Log a write that the space is about to store, and send it to the other regions.
local space, write = ...
if not tx.meta.region then return end
local sharing = use("sharing")(space)
local key = use("global_key")(sharing, write.key)
local record = key.record
write.region = tx.meta.region

-- An expiry is no change yet: another region may have put it off. See `global_settling`.
if write.expired then
  key:set_base_apart()
  record.has_expired = record.has_value or key:has_patches() or nil -- loading the key may have cleared it
  sharing:tick()
  return key:save()
end

-- This patch starts from nothing, and so it must in the regions where the key has yet to expire.
if write.patch and record.has_expired then key:delete_through(key:last_id()) end
local change = { key = write.key, id = sharing:id_at(sharing:tick()), region = tx.meta.region, agent = tx.agent }
if write.patch then
  change.type, change.patch, change.expires_at = "patch", write.patch, write.ttl_ms and write.expires_at
  sharing:send(change)
  change.steps = write.steps
  key:log(change)
  key:note_applied(write.steps, change.expires_at)
else
  change.type, change.put, change.purged = "base", change.id, write.purge and change.id or nil
  change.value = write.staged and use("staged_values").get(write.staged) or write.value
  change.expires_at = write.expires_at
  sharing:send(change)
  key:stop_folding()
  key:keep_base(nil)
  key:take_base(change)
  record.purged, record.has_expired = change.purged or record.purged, nil
end
key:save()
