-- A page of what a task's delivery carries.
-- Arguments: id, task, from (a byte of its needs; 0 at first)
-- Result:    {input (at first), results = {{need, JSON}, ...}, artifacts = {JSON, ...}, next (a byte, if there is more)}
local AT_ONCE, SCRIPT_BYTES = 1000, 1024 * 1024
local page = { results = {}, artifacts = {} }
local run = use("run").get(args.id)
local task = run and use("task")(run, args.task)
if not task then return page end

local function read(part, name) return redis.call("HGET", run:key(part), name) or nil end

-- With a quorum, only the needs that were done when the task started, so that every attempt gets the same.
local function counts(need)
  if task.spec.quorum == task.spec.needs then return true end
  local fence = tonumber(cjson.decode(read("tasks", need) or "{}").done_fence)
  return fence and fence <= tonumber(task.now.inputs_through or 0)
end

if args.from == 0 then
  page.input, page.artifacts[1] =
    redis.call("GET", run:key("input")), run.has_artifacts and read("artifacts", "") or nil
end
local needs, from, bytes = read("needs", args.task) or "", args.from, 0
for _ = 1, AT_ONCE do
  if from >= #needs or bytes >= SCRIPT_BYTES then break end
  local line_end = string.find(needs, "\n", from + 1, true)
  local need = string.sub(needs, from + 1, line_end - 1)
  if counts(need) then
    local result, uris = read("results", need) or "null", read("artifacts", need)
    table.insert(page.results, { need, result })
    page.artifacts[#page.artifacts + 1], bytes = uris, bytes + #result + #(uris or "")
  end
  from = line_end
  if not tx.has_time() then break end
end
page.next = from < #needs and from or nil
return page
