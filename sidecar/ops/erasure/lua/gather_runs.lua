-- Note the runs that an erasure covers, and those that may hold copies. A run is noted before its children and forks
-- are sought, and gets no more from then on. They are younger than it is, so one pass by creation finds them all.
-- Arguments: id, cursor ({run, after (its creation), search, most}; before those, {origin_run, rank})
-- Result:    {cursor}
local SKEW_US = 3600 * 1e6
local erasure, index = use("erasure").in_force(args.id), use("run_index")
if not erasure then return { cursor = false } end
local at = args.cursor or { after = -1, search = 1 }

-- Each is a term, the notes that its runs go into, and the highest fence.
local function searches()
  if at.run then
    return {
      { index.terms({}, at.run)[1], "runs" },
      { index.term_of("fork", at.run), "runs" },
      { index.term_of("copies run", at.run), "holders" },
      { index.term_of("about", at.run), "runs" },
      -- An event's `run` does not make one tenant's child another's. This tenant's own are found as such.
      not erasure.tenant and { index.term_of("about, with a tenant", at.run), "runs" } or nil,
    }
  end
  if at.origin_run then
    return {
      { index.term_of("from " .. erasure.origin.region, at.origin_run), "runs" },
      { index.term_of("copies run", at.origin_run), "holders" },
    }
  end
  local found = { { index.term_of("copies", "any"), "holders" } }
  if erasure.tenant then
    found[2] = { index.term_of("copies tenant", erasure.tenant), "holders" }
    found[3] = { index.terms({}, nil, erasure.tenant)[1], "runs", erasure.began }
  end
  if erasure.tenant and erasure.origin then
    -- For tasks whose runs have expired at home, which are old. The margin keeps a skewed clock from taking new ones.
    local term = index.term_of("from " .. erasure.origin.region .. " tenant", erasure.tenant)
    found[3] = { term, "runs", erasure.origin.began - SKEW_US }
  end
  return found
end

-- True once it is through. A child or a fork that is older than the run is an earlier run's of the same id.
local function follow(term, notes, highest)
  local seek = index.seeker(term)
  repeat
    local fence = seek(at.most or highest or 2 ^ 53 - 1)
    if fence <= (notes == "runs" and math.max(at.after, 0) or 0) then return true end
    local id = redis.call("ZRANGE", tx.key("runs"), tx.text(fence), tx.text(fence), "BYSCORE")[1]
    if id then erasure:note(notes, id, fence) end
    at.most = fence - 1
  until not tx.has_time()
end

while tx.has_time() do
  local search = searches()[at.search]
  local rank = erasure.origin and not (search or at.run) and (at.rank or -1) + 1
  local origin_run = rank and redis.call("ZRANGE", erasure:key("origin_runs"), rank, rank)[1]
  if origin_run then
    at = { origin_run = origin_run, rank = rank, after = -1, search = 1 }
  elseif not search then
    local from = "(" .. tx.text(at.after)
    local found = redis.call("ZRANGE", erasure:key("runs"), from, "+inf", "BYSCORE", "LIMIT", 0, 1, "WITHSCORES")
    if not found[1] then return { cursor = false } end
    at = { run = found[1], after = tonumber(found[2]), search = 1 }
  elseif follow(unpack(search)) then
    at.search, at.most = at.search + 1, nil
  end
end
return { cursor = at }
