-- Runs, newest first.
-- Arguments: state, stalled (true, false or nil), contains (a part of the id), before (a creation fence), limit
-- Result:    {records, cursor}; the cursor is nil at the end, and may be set on a short page
local IDS_AT_ONCE = 1000
local index = tx.key("runs", args.stalled and "stalled" or args.state)
local from = args.before > 0 and "(" .. tx.text(args.before) or "+inf"
local most = args.contains and IDS_AT_ONCE or args.limit
local found = redis.call("ZRANGE", index, from, "-inf", "BYSCORE", "REV", "LIMIT", 0, most + 1, "WITHSCORES")

local records = {}
for i = 1, #found, 2 do
  if i > 2 * most or #records == args.limit or (i > 1 and not tx.has_time()) then
    return { records = records, cursor = tonumber(found[i - 1]) }
  end
  local run = use("contains")(found[i], args.contains) and use("run").get(found[i])
  local fits = run
    and (args.state or run.state) == run.state
    and (args.stalled == nil or args.stalled == (run.stalled ~= nil))
  if fits then table.insert(records, use("summary")(run)) end
end
return { records = records }
