-- A page of what a task's delivery carries.
-- Arguments: id, task, from (a byte of its needs; 0 at first)
-- Result:    {input (at first), results = {{need, JSON}, ...}, artifacts = {JSON, ...}, next (a byte, if there is more),
--            errors = {{need, text}, ...} (for a task with `when`), given (in a remote run: the fields from its home)}
local AT_ONCE, SCRIPT_BYTES = 1000, 1024 * 1024
local page = { results = {}, artifacts = {} }
local run = use("run").get(args.id)
local task = run and use("task")(run, args.task)
if not task then return page end

local function read(part, name) return redis.call("HGET", run:key(part), name) or nil end

-- With a quorum, only the needs that were done when the task started, so that every attempt gets the same.
-- Otherwise also what was wrong with it, though it may have been retried since.
local function counts(need)
  if task.spec.quorum == task.spec.needs and not task.spec.when then return true end
  local text = read("tasks", need) or "{}"
  local now = cjson.decode(text)
  tx.spend(#text / 100)
  if now.done_fence and tonumber(now.done_fence) <= tonumber(task.now.inputs_through or 0) then return true end
  return false, now.error or now.earlier_error or now.state
end

if args.from == 0 then
  page.input, page.artifacts[1] =
    redis.call("GET", run:key("input")), run.has_artifacts and read("artifacts", "") or nil
end
if run.home then
  page.given = read("results", "")
  return page
end
if task.spec.undone_bytes then
  page.results[1] = { task.name, read("undone", task.name) or "null" }
  page.artifacts[#page.artifacts + 1] = read("undone", task.name .. "\n")
  return page
end
page.errors = task.spec.when and {} or nil
local needs, from, bytes = read("needs", args.task) or "", args.from, 0
for _ = 1, AT_ONCE do
  if from >= #needs or bytes >= SCRIPT_BYTES then break end
  local line_end = string.find(needs, "\n", from + 1, true)
  local need = string.sub(needs, from + 1, line_end - 1)
  local is_done, problem = counts(need)
  if is_done then
    local result, uris = read("results", need) or "null", read("artifacts", need)
    table.insert(page.results, { need, result })
    page.artifacts[#page.artifacts + 1], bytes = uris, bytes + #result + #(uris or "")
  elseif page.errors then
    table.insert(page.errors, { need, problem })
    bytes = bytes + #problem
  end
  from = line_end
  if not tx.has_time() then break end
end
page.next = from < #needs and from or nil
return page
