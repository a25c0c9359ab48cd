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
  local task = use("task")(run, name)
  local rejections = task.now.rejections or {}
  local rejection = rejections[#rejections]
  table.insert(approvals, {
    run = id,
    task = name,
    version = task:version(),
    ready_at = task.now.ready_at,
    data = data or nil,
    needs = needs or nil,
    last_rejection = rejection,
  })
  bytes = bytes + #(data or "") + #(needs or "") + #rejections * #(rejection and rejection.error or "")
end
return { approvals = approvals }
