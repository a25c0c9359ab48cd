-- Serves the journal's timer: takes a snapshot page by page, and has what lies before it purged.
-- Arguments: done (the step that the caller has just taken) and purged (the base that it has purged to)
-- Result:    {step = "page" | "wait" | "purge" | "start" | "remove", base}
local RETRY_MS = 4000
local journal = use("journal")
local redis, state = journal.redis, journal.state

local function next_step()
  if state.phase == "starting" then return "start" end
  if state.phase ~= "open" then return state.phase == "off" and args.done ~= "remove" and "remove" or nil end
  local room = use("journal_room")
  if args.purged then room.note_purge(args.purged) end
  if room.is_purge_due() then return "purge" end
  if not state.snapshot then
    if not room.is_snapshot_due() then return nil end
    redis.call("UNLINK", tx.key("journal", "unpaged"))
    state.snapshot = { position = state.position + 1, total = state.total, size = 0, began = tx.now, scan = "0" }
  end
  local too_small = room.why_too_small()
  if too_small then
    journal.stop(too_small)
    return "remove"
  end
  if not room.fits_page() then return "wait" end
  journal.wants_page = not state.snapshot.last
  return "page"
end

local step = next_step()
tx.clear_timer("journal", "")
if step then tx.chore("journal", "", tx.now + RETRY_MS) end
if state.phase == "open" then state.is_snapshot_asked = step ~= nil or nil end
-- The base is stored already, and the tail may be waiting for the room that the purge makes.
if step == "purge" then tx.answer_early() end
return { step = step or "wait", base = state.base }
