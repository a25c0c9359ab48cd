-- What the scripts that look after the journal have in common. Each returns `status.get()`; see `Status`.
local REBUILD_MS = 2000
local journal = use("journal")
local state = journal.state
local status = {}

function status.get()
  local is_open = state.phase == "open"
  return {
    phase = state.phase,
    generation = state.generation,
    term = state.term,
    parent = state.parent,
    position = state.position,
    head = state.head,
    base = state.base,
    epoch = tx.meta.state == "open" and tx.meta.epoch or nil,
    is_whole = not state.filling,
    is_marked = state.is_marked,
    is_wiping = state.wiping ~= nil,
    is_wiped = state.is_wiped,
    has_lost_writes = (state.is_wiped or state.replayed) and true or nil,
    diverged = state.diverged,
    rebuilder = state.rebuilder,
    first_replayed = state.first_replayed,
    limit = state.limit,
    snapshot_limit = is_open and use("journal_room").most_live_bytes() or nil,
    used = is_open and state.total - state.purged or nil,
    tail_bytes = state.tail_bytes,
    snapshot_at = state.snapshot_at,
    snapshot_bytes = state.snapshot and state.snapshot.size,
    full = is_open and (use("journal_room").why_exhausted() or use("journal_room").why_full()) or nil,
    reason = state.reason,
  }
end

-- A sidecar decides from what it has seen, so its script does nothing if another has changed that since.
function status.is_as_seen(seen) return state.phase == seen.phase and state.term == seen.term end

-- Whether this sidecar is the one to bring a closed Redis up to date. Another takes over if it falls silent.
function status.may_rebuild(seen)
  if state.phase ~= "closed" or not status.is_as_seen(seen) then return false end
  local left = (state.rebuild_until or 0) - tx.now
  if state.rebuilder and state.rebuilder ~= tx.instance and left > 0 and left <= REBUILD_MS then return false end
  state.rebuilder, state.rebuild_until = tx.instance, tx.now + REBUILD_MS
  return true
end

return status
