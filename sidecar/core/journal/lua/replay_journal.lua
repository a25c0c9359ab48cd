-- The next step in bringing a closed Redis up to date: wipe it, apply messages, and at last open it.
-- Arguments: seen, features (those of the program); first (a position) and messages; opens (there are no more)
local journal, status, replay = use("journal"), use("journal_status"), use("journal_replay")
local redis, state, meta = journal.redis, journal.state, tx.key("meta")
if not status.may_rebuild(args.seen) then return status.get() end

local function wipe()
  repeat
    local scanned = redis.call("SCAN", state.wiping, "MATCH", journal.prefix .. "*", "COUNT", 200)
    for _, key in ipairs(scanned[2]) do
      if key ~= tx.key("journal") then redis.call("UNLINK", key) end
    end
    tx.spend(200)
    state.wiping = scanned[1] ~= "0" and scanned[1] or nil
  until not (state.wiping and tx.has_time())
  -- With these, older sidecars stay out, and the others keep the journal's Lua in their programs.
  redis.call("HSET", meta, "format", args.format, "features", args.features)
  if not (state.wiping or state.position) then
    redis.call("UNLINK", meta, tx.key("journal"))
    journal.reset({ phase = "none", generation = 0 })
  end
end

local function open()
  state.phase = "open"
  state.purged = state.purged or state.base.total - 1 -- just short of it, so that the purge is made sure of
  state.snapshot_at = state.snapshot_at or tx.now
  -- Nothing that was answered is lost, so sidecars that have not come back cast no doubt. A backup is another matter.
  use("terms").note_server()
  -- Lost claims have had some of these, and an old primary that lives on may still give out the rest.
  tx.raise_fence(tx.number("fence") + journal.RESERVED_FENCES)
  if state.is_restored then use("witnesses").note_loss() end
  use("witnesses").forget_earlier()
  if state.is_wiped or state.replayed then
    tx.set("rebuilt", cjson.encode({ full = state.is_wiped or false, records = state.replayed or 0 }))
    tx.timer("rebuilt", "", tx.now)
  end
  state.is_wiped, state.replayed, state.is_restored, state.rebuilder, state.parent = nil, nil, nil, nil, nil
  tx.signal("reopened", true)
end

if state.wiping then
  wipe()
elseif args.messages then
  for index, message in ipairs(args.messages) do
    replay.take_in(args.first + index - 1, message)
  end
elseif args.opens and state.is_marked and not (state.filling or state.diverged) and replay.end_extensions() then
  open()
end
return status.get()
