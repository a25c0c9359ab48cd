-- Adds tasks to a run. Python has checked them among themselves, and laid them out as `Graph` for whole-hash writes.
local agenda = use("agenda")
local MOST_TASKS, CHUNK = 10000, 1000
local graph = {}

local function in_chunks(command, key, list, each)
  for first = 1, #list, CHUNK do
    local reply = redis.call(command, key, unpack(list, first, math.min(first + CHUNK - 1, #list)))
    for i, value in ipairs(each and reply or {}) do
      each(list[first + i - 1], value)
    end
  end
end

-- True, or a refusal.
function graph.check(run, new)
  if run.ending then return tx.refuse("delivery_lost") end
  if run.total + new.count > MOST_TASKS then
    local detail = "'tasks': the run would have %d tasks, and the limit is %d."
    return tx.refuse("invalid_request", string.format(detail, run.total + new.count, MOST_TASKS))
  end
  local names, taken = {}, nil
  for i = 1, #new.specs, 2 do
    names[#names + 1] = new.specs[i]
  end
  in_chunks("HMGET", run:key("specs"), names, function(name, spec) taken = taken or (spec and name) end)
  if taken then return tx.refuse("run_conflict", "The run already has a task " .. cjson.encode(taken) .. ".") end

  for _, link in ipairs(new.links) do
    if redis.call("HEXISTS", run:key("specs"), link.need) == 0 then
      local detail = "'tasks': %s needs %s, which is not a task of this run."
      return tx.refuse(
        "invalid_request",
        string.format(detail, cjson.encode(string.match(link.dependents, "[^\n]+")), cjson.encode(link.need))
      )
    end
  end
  return true
end

local STEP_FOR = { done = "need_done", failed = "need_lost", skipped = "need_lost" }

function graph.add(run, new)
  for _, part in ipairs({ "specs", "needs", "dependents", "data" }) do
    in_chunks("HSET", run:key(part), new[part])
  end
  local start = redis.call("APPEND", run:key("names"), new.names) - #new.names
  run.total, run.counts.waiting = run.total + new.count, run.counts.waiting + new.count

  for _, link in ipairs(new.links) do
    local known = redis.call("HGET", run:key("dependents"), link.need) or ""
    redis.call("HSET", run:key("dependents"), link.need, known .. link.dependents)
    local now = redis.call("HGET", run:key("tasks"), link.need)
    local step = now and STEP_FOR[string.match(now, '"state":"(%l+)"')]
    if step then agenda.add(run, step, link.need, #known) end
  end
  agenda.add(run, "arm", nil, start, start + new.gated_bytes)
end

return graph
