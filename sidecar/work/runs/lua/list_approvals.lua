-- Manual tasks that are ready, longest waiting first.
-- Arguments: after (a fence), limit
-- Result:    {approvals, cursor}; the cursor is nil at the end, and may be set on a short page
local SCRIPT_BYTES = 1024 * 1024
local from = "(" .. tx.text(args.after)
local found =
  redis.call("ZRANGE", tx.key("approvals"), from, "+inf", "BYSCORE", "LIMIT", 0, args.limit + 1, "WITHSCORES")

local approvals, bytes = {}, 0
for i = 1, #found, 2 do
  if #approvals == args.limit or bytes >= SCRIPT_BYTES then
    return { approvals = approvals, cursor = tonumber(found[i - 1]) }
  end
  local id, name = string.match(found[i], "^(.*)\n(.*)$")
  local run = use("run").get(id)
  local data, needs = redis.call("HGET", run:key("data"), name), redis.call("HGET", run:key("needs"), name)
  local ready_at = use("task")(run, name).now.ready_at
  table.insert(approvals, { run = id, task = name, ready_at = ready_at, data = data or nil, needs = needs or nil })
  bytes = bytes + #(data or "") + #(needs or "")
end
return { approvals = approvals }
