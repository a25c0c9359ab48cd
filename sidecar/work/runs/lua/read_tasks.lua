-- Arguments: id, names, room (how many bytes of results and artifacts to include), with_data
-- Result:    {tasks, covered (how many of the names; the rest would take too long)}
--            A task is {name, spec, now, needs, data, undo_data, result, artifacts, no_subscriber, version, usage};
--            its parts are JSON, but for the usage.
local SCRIPT_BYTES = 1024 * 1024
local run = use("run").get(args.id)
if not run then return use("run").not_found(args.id) end

local function read(part, name) return redis.call("HGET", run:key(part), name) or nil end

local tasks, room, bytes = {}, args.room, 0
for i, name in ipairs(args.names) do
  if bytes >= SCRIPT_BYTES or not tx.has_time() then return { tasks = tasks, covered = i - 1 } end
  local task = { name = name, spec = read("specs", name), now = read("tasks", name), needs = read("needs", name) }
  if args.with_data and task.spec then
    task.data, task.version = read("data", name), use("task")(run, name):version()
    task.undo_data = read("data", name .. "\n")
    bytes = bytes + #(task.data or "") + #(task.undo_data or "")
  end
  task.usage = run.usage and use("usage").read(run:key("usage"), name)
  local now = task.now and cjson.decode(task.now) or {}
  tx.spend(10 + #(task.now or "") / 100)
  local size = now.result_bytes or 0
  if size > 0 and size <= room then
    task.result, task.artifacts = read("results", name), read("artifacts", name)
    room, bytes = room - size, bytes + size
  end
  local spec = now.state == "ready" and cjson.decode(task.spec) or {}
  if spec.is_remote then
    task.no_subscriber = now.remote and now.remote.stall == "no_subscriber"
  elseif spec.to and not use("subscriptions").get(spec.to) then
    task.no_subscriber = true
  end
  if task.spec then table.insert(tasks, task) end
  bytes = bytes + #(task.now or "") + #(task.needs or "")
end
return { tasks = tasks, covered = #args.names }
