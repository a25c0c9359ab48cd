-- Notes: records that scripts have made for the output stream, until they are in it; see `Note`.
--   output_notes:ROOT  sorted  a root run's, by their ids, which are fences
--   output_due         set     the roots that have any
-- A path is the creation fences of a run's ancestors and its own, in hex and joined by dots. ROOT is the first.
-- That of a remote run has an "r" before it.
local STANDBY_MS = 1000
local notes = {}

function notes.hex(fence) return string.format("%x", fence) end

function notes.root_of(path) return string.match(path, "^[^.]+") end

function notes.are_due(path) return redis.call("EXISTS", tx.key("output_notes", notes.root_of(path))) == 1 end

function notes.tell_if_remote(path)
  local created = string.match(path, "^r(%x+)")
  if created then tx.hook("remote_run_spoke", tonumber(created, 16)) end
end

-- This sidecar relays it at once, and the timer is for its death.
function notes.add(path, note)
  local root = notes.root_of(path)
  note.id, note.path = tx.fence(), path
  local packed = cmsgpack.pack(note)
  redis.call("ZADD", tx.key("output_notes", root), tx.text(note.id), packed)
  tx.spend(20 + #packed / 100)
  if tx.first("output " .. root) then
    redis.call("SADD", tx.key("output_due"), root)
    tx.tell_self("output_due", root)
    notes.tell_if_remote(root)
  end
  tx.timer("output", root, tx.now + STANDBY_MS)
end

return notes
