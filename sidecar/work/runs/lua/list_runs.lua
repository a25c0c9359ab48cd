-- Runs, newest first.
-- Arguments: state, stalled (true, false or nil), before (a creation fence), limit
-- Result:    {records, cursor}; the cursor is nil at the end, and may be set on a short page
local index = tx.key("runs", args.stalled and "stalled" or args.state)
local from = args.before > 0 and "(" .. tx.text(args.before) or "+inf"
local ids = redis.call("ZRANGE", index, from, "-inf", "BYSCORE", "REV", "LIMIT", 0, args.limit + 1)

local records, cursor = {}, nil
for i = 1, #ids do
  if i > args.limit or not tx.has_time() then return { records = records, cursor = cursor } end
  local run = use("run").get(ids[i])
  local fits = (args.state or run.state) == run.state and (args.stalled == nil or args.stalled == (run.stalled ~= nil))
  if fits then table.insert(records, use("stall").refresh(run)) end
  cursor = run.created
end
return { records = records }
