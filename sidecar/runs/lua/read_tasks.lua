-- Arguments: id, names, result_bytes (how much of results to include)
-- Result:    for each that exists, {name, spec, now, needs, result, artifacts, no_subscriber}; the parts are JSON
local run = use("run").get(args.id)
if not run then return use("run").not_found(args.id) end

local function read(part) return redis.call("HMGET", run:key(part), unpack(args.names)) end

local specs, states, needs, artifacts = read("specs"), read("tasks"), read("needs"), read("artifacts")
local tasks, room = {}, args.result_bytes
for i, name in ipairs(args.names) do
  if specs[i] then
    local task =
      { name = name, spec = specs[i], now = states[i] or nil, needs = needs[i] or nil, artifacts = artifacts[i] or nil }
    local now = task.now and cjson.decode(task.now) or {}
    if (now.result_bytes or 0) > 0 and now.result_bytes <= room then
      task.result, room = redis.call("HGET", run:key("results"), name), room - now.result_bytes
    end
    local to = now.state == "ready" and cjson.decode(task.spec).to
    if to and not use("subscriptions").get(to) then task.no_subscriber = true end
    table.insert(tasks, task)
  end
end
return tasks
