-- Runs, newest first. Each filter that has an index skips ahead to what the others have found, until all agree.
-- Arguments: state, stalled, capped and has_cap (each true, false or nil),
--            contains (a part of the id), labels ("NAME:VALUE"), parent, tenant,
--            since and till (times; the second is excluded), before (a creation fence), limit
-- Result:    {records, stubs (of archived runs), cursor}; the cursor is nil at the end, and may be set on a short page
--            Terms are hashes, so the caller checks them again, and a stub's time.
local IDS_AT_ONCE = 1000
local FENCE_LEAD_MS = 30000 -- a fence runs ahead of the clock while many are taken, and by up to 13 s for each rebuild

local seekers = {}
if args.labels[1] or args.parent or args.tenant then
  for i, term in ipairs(use("run_index").terms(args.labels, args.parent, args.tenant)) do
    seekers[i] = use("run_index").seeker(term, args.state)
  end
end

local listed = args.capped and "capped" or args.stalled and "stalled" or args.has_cap and "with_cap"
local key = tx.key("runs", listed or args.state)
local at_once = seekers[1] and 1 or args.contains and IDS_AT_ONCE or args.limit + 1
local found, at = {}, 1

-- Archived runs are in `runs`, but not in `runs:STATE`.
local seek_archived, id_at
if args.state and args.state ~= "running" and not listed then
  tx.hook("runs_sought", args.state, function(...) seek_archived, id_at = ... end)
end

-- The newest run up to this fence: its fence, or 0, and its id.
local function seek_id(most)
  while found[at] and tonumber(found[at + 1]) > most do
    at = at + 2
  end
  if not found[at] and not (found.is_last and seek_archived) then
    found = redis.call("ZRANGE", key, tx.text(most), "-inf", "BYSCORE", "REV", "LIMIT", 0, at_once, "WITHSCORES")
    at, found.is_last = 1, #found < 2 * at_once
  end
  local archived = seek_archived and seek_archived(most) or 0
  if archived > (tonumber(found[at + 1]) or 0) then return archived, id_at(archived) end
  return tonumber(found[at + 1]) or 0, found[at]
end

local function fits(run)
  return (args.state or run.state) == run.state
    and (args.stalled == nil or args.stalled == (run.stalled ~= nil))
    and (args.capped == nil or args.capped == (run.capped or false))
    and (args.has_cap == nil or args.has_cap == (run.state == "running" and run.max_cost ~= nil))
    and run.created_at >= (args.since or 0)
    and run.created_at < (args.till or math.huge)
end

local records, stubs, least = {}, {}, math.max((args.since or 0) * 1000, 1)
local most = math.min(args.before > 0 and args.before - 1 or math.huge, 2 ^ 53 - 1)
most = math.min(most, ((args.till or math.huge) + FENCE_LEAD_MS) * 1000)
while most >= least do
  local fence, id = most, nil
  for _, seek in ipairs(seekers) do
    fence = seek(fence)
  end
  if fence == most or not seekers[2] then
    local agreed = fence
    fence, id = seek_id(fence)
    if seekers[1] and fence ~= agreed then id = nil end
  end
  tx.spend(2)
  if fence < least then break end
  if id and #records + #stubs == args.limit then return { records = records, stubs = stubs, cursor = fence + 1 } end
  local is_named = id and use("contains")(id, args.contains)
  local run = is_named and use("run").get(id)
  if is_named and not run then stubs[#stubs + 1] = use("run").stub(id, fence) end
  if run and fits(run) then table.insert(records, use("summary")(run)) end
  most = id and fence - 1 or fence
  if not tx.has_time() then return { records = records, stubs = stubs, cursor = most + 1 } end
end
return { records = records, stubs = stubs }
