-- A list of writes (see `Write`) that all happen or none does: the `state` of an ack, or a single call.
local VALUE_BYTES = 512 * 1024
-- A transaction cannot be split, so this bounds what its patches read and write. Any one patch fits.
local PATCHED_BYTES = 2 * VALUE_BYTES
local TOO_MUCH_PATCHED = "The patches of one ack, and the value that each is applied to, may add up to 1 MiB. "
  .. "Join the patches to one key into one, or send some as calls of their own."
local state_part = {}

local function conditions_hold(write, revision)
  if write.lease and not use("lease")(write.lease.name):holder(write.lease.token) then
    return tx.refuse("lease_lost")
  end
  if write.if_revision and write.if_revision ~= revision then
    local detail = "The key %s is at revision %d, not %d (0 is absent). Read it again, and decide anew."
    detail = string.format(detail, use("json_text").quoted(write.key), revision, write.if_revision)
    return tx.refuse("revision_mismatch", detail, { revision = revision })
  end
  return true
end

-- The value after a patch; or nil, with a refusal; or false, if the sidecar must work it out.
local function patched(write, value, stored, is_exact)
  local given = write.patched
  if not given then return write.steps ~= nil and use("patch")(value, write.steps, is_exact) end
  if given.stamp ~= (stored.stamp or 0) or (given.is_exact or false) ~= is_exact then return false end
  return given.value or tx.refuse("patch_mismatch", unpack(given.mismatch))
end

-- Works out each write's value and expiry, in the light of those before it.
function state_part.check(writes)
  local stored, known, added, patched_bytes = {}, {}, {}, 0
  if not use("handover").may_patch(writes) then return end
  use("patch_work").allow(#writes)
  -- A read may expire a key, which takes a revision, so all reads come first.
  for _, write in ipairs(writes) do
    local space, id = use("space")(write.space), write.space .. "\n" .. write.key
    local check = space.is_global and { space = space, write = write, writes = writes }
    if check and not tx.ask("may_write_globally", check) then return end
    stored[id] = stored[id] or space:get(write.key) or { revision = 0 }
  end

  for _, write in ipairs(writes) do
    local space, id = use("space")(write.space), write.space .. "\n" .. write.key
    local before = known[id] or stored[id]
    if not conditions_hold(write, before.revision) then return end
    if write.staged and not use("staged_values").has(write.staged) then
      return tx.refuse("backend_unavailable", "Redis no longer has the values that were sent ahead; repeat the call.")
    end
    write.expires_at = write.ttl_ms and tx.now + write.ttl_ms
    if write.patch then
      local value = before.value or before.revision > 0 and space:value(before) or "{}"
      patched_bytes = patched_bytes + #value + #write.patch
      if patched_bytes > PATCHED_BYTES then return tx.refuse("too_large", TOO_MUCH_PATCHED) end
      write.value = patched(write, value, stored[id], space.is_global)
      write.expires_at = write.expires_at or before.expires_at
      if write.value == false then return use("handover").refuse(writes, stored, PATCHED_BYTES) end
      if not write.value then return end
      -- Patches of several regions may together have taken a value past the limit. It can still be made smaller.
      if #write.value > math.max(VALUE_BYTES, #value) then
        return tx.refuse("too_large", "The patch would take the value over its size limit of 512 KiB.")
      end
    end
    write.is_needless = not write.value and before.revision == 0
    added[write.space] = (added[write.space] or 0) + (write.is_needless and 0 or 1)
    local revision = write.value and space.head.revision + added[write.space] or 0
    known[id] = { revision = revision, value = write.value, expires_at = write.expires_at }
  end
  return true
end

-- Returns each write's revision; 0 for the deletion of a key that was absent.
function state_part.apply(writes, ack)
  local acked, revisions = ack and use("queue").head(ack.pointer), {}
  for i, write in ipairs(writes) do
    local cause = acked or write.cause or {}
    write.run, write.task, write.event, write.traceparent = cause.run, cause.task, cause.event, cause.traceparent
    revisions[i] = write.is_needless and 0 or use("space")(write.space):write(write)
  end
  if ack then ack.reply.revisions = revisions end
  return revisions
end

return state_part
