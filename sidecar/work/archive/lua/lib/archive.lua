-- A run is in Redis if its record is, and otherwise archived if it has a stub. One script changes that, either way.
--   archive_queue    sorted  ids of runs that may be ready to move, or have left keys behind, by when to look
--   archive_thawing  hash    id -> how many pages of an archived run are back in Redis
--   archive_dropped  sorted  "<first> <last> <token>": messages that may be of no more use, by when to look
-- A run that has been brought back has `archived` = {stub, version}, and needs no new copy while it is unchanged.
-- The meta hash has `archive_top`, the last message that was reported, and `archive_scanned`; see `take_ended_runs`.
local runs = use("run")
local QUEUE, THAWING, DROPPED = tx.key("archive_queue"), tx.key("archive_thawing"), tx.key("archive_dropped")
local DAY_MS = 24 * 3600 * 1000
local archive = {
  QUEUE = QUEUE,
  THAWING = THAWING,
  DROPPED = DROPPED,
  SETTLE_MS = 3000, -- from a run's end, so that those who waited for it read it from Redis
  HOLD_MS = 15 * 1000, -- for a sidecar that moves a run, and for whoever has asked for one
  CHARGED_MS = 60 * 1000, -- from a charge, so that a detached child's calls do not each cause a new copy
  WRITE_MS = 3600 * 1000, -- a copy that has taken longer than this is not accepted
  DROP_MS = 60 * 1000, -- a reader may be amid the messages, and Redis may lose the write that dropped them
}

function archive.look_in(id, after_ms)
  local due = after_ms == 0 and tx.now or math.ceil((tx.now + after_ms) / 1000) * 1000 -- so that runs move in batches
  redis.call("ZADD", QUEUE, due, id)
  tx.timer("archive", "ended", due)
end

-- After as long again as it has been over, since what is in the way may last.
function archive.put_off(run)
  archive.look_in(run.id, math.min(math.max(tx.now - (run.ended_at or tx.now), archive.SETTLE_MS), DAY_MS))
end

-- A run that is not ready is stored again once it is.
function archive.is_ready(run)
  local has_ended = run.state ~= "running" and not run.agenda_due
  return has_ended and not run.capped and run.expires_at > tx.now and not use("children").has_any(run)
end

-- Only a retry or a charge changes a run that is ready. The times tell two ends apart if Redis has lost the first.
function archive.version(run)
  return string.format("%s %d %d %d", run:version(), run.active_at, run.ended_at or 0, run.cost_changed or 0)
end

-- The run, if it is still as it was when its copy was begun.
function archive.unchanged(id, version)
  local run = runs.get(id)
  return run and archive.is_ready(run) and archive.version(run) == version and run or nil
end

-- `token` is that of the copy, if it is known.
function archive.drop(first, last, token, after_ms)
  local due = tx.now + (after_ms or archive.DROP_MS)
  redis.call("ZADD", DROPPED, due, string.format("%d %d %d", first, last, token or 0))
  tx.chore("archive", "dropped", tx.now + archive.DROP_MS)
end

function archive.drop_copy(stub) archive.drop(stub.first, stub.last, stub.token) end

-- Delete the keys that an archived run has in Redis. True once they are gone.
function archive.clear(stub)
  redis.call("HDEL", THAWING, stub.id)
  local is_through = use("run_keys").delete(stub)
  if is_through then
    redis.call("ZREM", QUEUE, stub.id)
  else
    archive.look_in(stub.id, 0)
  end
  return is_through
end

-- Remove a run whose copy NATS does not have, as far as there is time.
function archive.forget_lost(stub)
  if not archive.clear(stub) then return end
  use("stubs").remove(stub)
  redis.call("ZREM", tx.key("runs"), stub.id)
  archive.drop_copy(stub)
end

-- `copy` is {first, last, token}.
function archive.move_out(run, copy)
  local stubs = use("stubs")
  local stub = { id = run.id, created = run.created, state = run.state, expires_at = run.expires_at }
  stub.first, stub.last, stub.token = copy.first, copy.last, copy.token
  stub.fingerprint = stubs.fingerprint(run.fingerprint)
  stubs.add(stub)
  run:evict()
  archive.clear(stub)
  tx.hook("counted", "runs_archived", 1)
end

-- Its other keys are back already.
function archive.move_in(stub, record)
  use("stubs").remove(stub)
  redis.call("HDEL", THAWING, stub.id)
  record.failure, record.due, record.expires_at = nil, nil, stub.expires_at
  local run = runs.reinstate(record)
  run.archived = { stub = stub, version = archive.version(run) }
  archive.hold(run)
end

local function hold(id) archive.look_in(id, archive.HOLD_MS) end

-- At the batch's end, since to store a run queues it too.
function archive.hold(run) tx.finally("hold:" .. run.id, hold, run.id) end

return archive
