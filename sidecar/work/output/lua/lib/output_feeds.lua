-- A run's feed is opened by its first output or reader. Only then does its record have `output`, and only then do its
-- transitions make notes. `output` is {path, after (a sequence of the stream that lies before its first record)}.
--   output_of:HASH        string  that `after`, for an id that events have as their `run`, and no run has
--   output_speakers:ROOT  sorted  the sidecars that may hold text back, by when they last said so
local runs, notes = use("run"), use("output_notes")
local MOST_EARLIER_TASKS, MOST_CHILDREN, SPEAKER_MS = 256, 100, 10 * 1000
local feeds = {}

local function parent_of(run)
  local above = run.parent and run.parent.run and runs.get(run.parent.run)
  return above and above.created < run.created and above or nil -- a later run may have taken the id
end

function feeds.note(run, note)
  note.run, note.tenant = run.id, run.tenant
  notes.add(run.output.path, note)
end

-- The tasks that started or ended before the feed was open, in the order in which they did.
local function note_earlier_tasks(run)
  local changes, count = {}, 0
  for name in string.gmatch(redis.call("GET", run:key("names")) or "", "([^\n]+)\n") do
    count = count + 1
    if count > MOST_EARLIER_TASKS or not tx.has_time() then break end
    local task = use("task")(run, name)
    local now = task.now
    if now.started_at then
      table.insert(changes, { at = now.started_at, rank = count, task = task, state = "running" })
    end
    if now.ended_at then
      local rank = now.started_at == now.ended_at and count + 0.5 or count - MOST_EARLIER_TASKS
      table.insert(changes, { at = now.ended_at, rank = rank, task = task, state = now.state })
    end
    tx.spend(100) -- for its notes
  end
  table.sort(changes, function(a, b) return a.at < b.at or (a.at == b.at and a.rank < b.rank) end)
  for _, it in ipairs(changes) do
    local _, pointer = it.task:pointer()
    if pointer and pointer.claim and pointer.claim.state ~= "nacked" and not pointer.parked then
      use("output_work").of_task(run, it.task.name):begin(pointer.claim)
    else
      feeds.note(run, { kind = "task", task = it.task.name, attempt = it.task.now.attempt, state = it.state })
    end
  end
end

-- Open the run's feed and its running ancestors', and give its path.
local function open_upwards(run, opened)
  if run.output then return run.output.path end
  local above = parent_of(run)
  local path = (above and open_upwards(above, opened) .. "." or run.home and "r" or "") .. notes.hex(run.created)
  if run.state == "running" then
    run.output = { path = path, after = tx.number("output_last") }
    run:save()
    feeds.note(run, { kind = "began" })
    table.insert(opened, run)
  end
  return path
end

-- Children that there is no time for are opened by their own first output.
function feeds.open(run)
  local opened = {}
  open_upwards(run, opened)
  for _, it in ipairs(opened) do -- it grows meanwhile
    if not tx.has_time() then return end
    note_earlier_tasks(it)
    local children = it.has_children and redis.call("SRANDMEMBER", it:key("children"), MOST_CHILDREN) or {}
    for _, id in tx.in_time(children) do
      local child = runs.get(id)
      if child then open_upwards(child, opened) end
    end
  end
end

function feeds.is_under_an_open_one(run)
  local above = parent_of(run)
  return above ~= nil and above.output ~= nil
end

function feeds.path_of_id(id) return "n" .. string.sub(redis.sha1hex(id), 1, 20) end

-- The feed of an id that no run has, if it is open.
function feeds.of_id(id)
  local path = feeds.path_of_id(id)
  local after = redis.call("GET", tx.key("output_of", path))
  return after and { path = path, after = tonumber(after) } or nil
end

function feeds.open_id(id, keep_ms)
  local path = feeds.path_of_id(id)
  if redis.call("PEXPIRE", tx.key("output_of", path), keep_ms) == 0 then
    redis.call("SET", tx.key("output_of", path), tx.text(tx.number("output_last")), "PX", keep_ms)
    notes.add(path, { kind = "began", run = id })
  end
  return path
end

local function speakers_key(path) return tx.key("output_speakers", notes.root_of(path)) end

function feeds.add_speaker(path)
  notes.tell_if_remote(path)
  redis.call("ZADD", speakers_key(path), tx.now, tx.instance)
  redis.call("PEXPIRE", speakers_key(path), SPEAKER_MS)
end

function feeds.speakers(path)
  return redis.call("ZRANGE", speakers_key(path), tx.now - SPEAKER_MS, "+inf", "BYSCORE")
end

return feeds
