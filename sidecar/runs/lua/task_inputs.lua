-- A page of what a task's delivery carries.
-- Arguments: id, task, from (a byte of its needs; 0 at first)
-- Result:    {input (at first), results = {{need, JSON}, ...}, artifacts = {JSON, ...}, next (byte, if there are more)}
local AT_ONCE = 1000
local page = { results = {}, artifacts = {} }
local run = use("run").get(args.id)
local task = run and use("task")(run, args.task)
if not task then return page end
if args.from == 0 then page.input = redis.call("GET", run:key("input")) end

local all, needs, from = redis.call("HGET", run:key("needs"), args.task) or "", {}, args.from
while from < #all and #needs < AT_ONCE do
  local line_end = string.find(all, "\n", from + 1, true)
  needs[#needs + 1], from = string.sub(all, from + 1, line_end - 1), line_end
end
page.next = from < #all and from or nil

if task.spec.quorum < task.spec.needs and #needs > 0 then
  -- Only those that were done when it started, so that every attempt gets the same.
  local counted = {}
  for i, now in ipairs(redis.call("HMGET", run:key("tasks"), unpack(needs))) do
    local fence = now and tonumber(cjson.decode(now).done_fence)
    if fence and fence <= tonumber(task.now.inputs_through or 0) then table.insert(counted, needs[i]) end
  end
  needs = counted
end
if #needs == 0 then return page end

for i, result in ipairs(redis.call("HMGET", run:key("results"), unpack(needs))) do
  page.results[i] = { needs[i], result or "null" }
end
for _, uris in ipairs(redis.call("HMGET", run:key("artifacts"), unpack(needs))) do
  if uris then table.insert(page.artifacts, uris) end
end
return page
