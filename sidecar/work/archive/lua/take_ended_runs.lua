-- Begin the copies of some runs that are ready to move. Serves the timer "ended".
-- Arguments: pause_ms (take none, and come back after this long)
-- Result:    a list of `Taken`, or nil when no more are due
local AT_ONCE, SCAN_AT_ONCE, RETRY_MS = 16, 200, 4000
local archive, keys = use("archive"), use("run_keys")
tx.clear_timer("archive", "ended")
if args.pause_ms then return tx.chore("archive", "ended", tx.now + args.pause_ms) end

-- Runs that ended before the archive was in use. `archive_scanned` is a creation fence, and in the end "all".
local function queue_earlier_runs()
  local from = "(" .. (tx.meta.archive_scanned or "0")
  local found = redis.call("ZRANGE", tx.key("runs"), from, "+inf", "BYSCORE", "LIMIT", 0, SCAN_AT_ONCE, "WITHSCORES")
  for i = 1, #found, 2 do
    redis.call("ZADD", archive.QUEUE, "NX", tx.now, found[i])
  end
  tx.set("archive_scanned", #found == 2 * SCAN_AT_ONCE and tonumber(found[#found]) or "all")
end

local function take(id)
  local run = use("run").get(id)
  local stub = not run and use("stubs").get(id)
  if stub then
    archive.clear(stub)
  elseif not (run and archive.is_ready(run)) then
    redis.call("ZREM", archive.QUEUE, id)
  elseif (run.cost_changed or 0) / 1000 + archive.CHARGED_MS > tx.now then
    archive.look_in(id, math.ceil(run.cost_changed / 1000) + archive.CHARGED_MS - tx.now)
  elseif run.archived and run.archived.version == archive.version(run) then
    archive.move_out(run, run.archived.stub)
  else
    local todo = keys.of_run(run)
    local page = keys.read(todo)
    if not page then return archive.put_off(run) end
    redis.call("ZADD", archive.QUEUE, tx.now + archive.HOLD_MS, id)
    local taken = { id = id, created = run.created, version = archive.version(run), token = tx.fence() }
    taken.record, taken.page, taken.todo = use("summary")(run), page, todo
    return taken
  end
end

local due = redis.call("ZRANGE", archive.QUEUE, "-inf", tx.now, "BYSCORE", "LIMIT", 0, AT_ONCE)
if not due[1] and tx.meta.archive_scanned == "all" then
  local next_due = redis.call("ZRANGE", archive.QUEUE, 0, 0, "WITHSCORES")[2]
  if next_due then tx.chore("archive", "ended", tonumber(next_due)) end
  return nil
end

tx.chore("archive", "ended", tx.now + RETRY_MS)
if not due[1] then queue_earlier_runs() end
local taken = {}
for _, id in tx.in_time(due) do
  taken[#taken + 1] = take(id)
end
return taken
