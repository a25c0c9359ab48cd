-- When a snapshot is due, and when the journal is full. The stream holds the last snapshot, what has been written
-- since, and then the next snapshot, which may be as large as both. So live data may take under a third of its limit.
local LIVE, RECORDED, PAGES, CALLS, BRIM = 0.3, 0.45, 0.9, 0.95, 0.98 -- shares of the limit
local LEAST_BYTES, GROWTH, OLDEST_MS = 8 * 1024 * 1024, 4, 24 * 3600 * 1000
local state = use("journal").state
local room = {}

local function used() return state.total + state.tail_bytes - state.purged end

-- From the start of the last snapshot on, without the pages of the next.
local function recorded() return state.total - state.base.total - (state.snapshot and state.snapshot.size or 0) end

local function mebibytes(bytes) return string.format("%.1f MiB", bytes / 1048576) end

local function at_its_limit()
  local says = "The journal has reached its limit of %s, with no room for a snapshot. Raise SIDECAR_JOURNAL_MAX_BYTES."
  return string.format(says, mebibytes(state.limit))
end

function room.most_live_bytes() return math.floor(LIVE * state.limit) end

function room.why_full()
  if not state.base or (state.base.size <= LIVE * state.limit and recorded() <= RECORDED * state.limit) then return end
  -- Only the next snapshot frees room, so once that cannot be finished, less data is of no help.
  local is_freeing = room.is_purge_due() or (state.snapshot and state.snapshot.last)
  if not (room.fits_page() or is_freeing) then return at_its_limit() end
  local says = "The journal is full: its last snapshot takes %s and later writes %s, and its limit of %s must hold the "
    .. "next snapshot too. Work off the backlog, drop dead letters, purge state or raise SIDECAR_JOURNAL_MAX_BYTES."
  local later = math.max(recorded() - state.base.size, 0)
  return string.format(says, mebibytes(state.base.size), mebibytes(later), mebibytes(state.limit))
end

function room.why_exhausted()
  if used() > CALLS * state.limit then return at_its_limit() end
end

-- A migration must not make a namespace that works full.
function room.why_too_small()
  if not state.is_migration or (state.snapshot.size <= LIVE * state.limit and room.fits_page()) then return end
  local says = "A journal of %s is too small. Set SIDECAR_JOURNAL_MAX_BYTES to four times the size of the data."
  return string.format(says, mebibytes(state.limit))
end

function room.why_no_room(total)
  if total - state.purged > BRIM * state.limit then return at_its_limit() end
end

function room.fits_page() return used() <= PAGES * state.limit end

function room.is_purge_due() return state.base and state.purged < state.base.total end

function room.note_purge(base)
  if state.base and base.position == state.base.position then state.purged = state.base.total end
end

function room.is_snapshot_due()
  local base = state.base
  if not base or room.is_purge_due() or base.position <= (state.wanted_after or 0) then return true end
  local by_size = math.max(LEAST_BYTES, GROWTH * base.size)
  local by_limit = math.max(state.limit / 4, base.size + state.limit / 20)
  if state.total - base.total >= math.min(by_size, by_limit) then return true end
  -- Only a snapshot shows that keys have expired, or how much a deletion has freed.
  local pause_ms = base.size > LIVE * state.limit and math.max(2000, 10 * (state.snapshot_ms or 0)) or OLDEST_MS
  return math.abs(tx.now - (state.snapshot_at or 0)) >= pause_ms
end

return room
