-- Adds tasks to a run. Python has checked them among themselves, and laid them out as `Graph` for whole-hash writes.
local agenda = use("agenda")
local MOST_TASKS, CHUNK = 10000, 1000
local graph = {}

local function in_chunks(command, key, list, each)
  for first = 1, #list, CHUNK do
    local reply = redis.call(command, key, unpack(list, first, math.min(first + CHUNK - 1, #list)))
    for i, value in ipairs(each and reply or {}) do
      each(first + i - 1, value)
    end
  end
  tx.spend(#list * 2)
end

local function needs_of(links)
  local needs = {}
  for i, link in ipairs(links) do
    needs[i] = link.need
  end
  return needs
end

-- Why these tasks cannot be in or beneath that run, if so. The caps over it are known to its home region alone.
function graph.too_far(run, new)
  if not (new.regions and run and run.home_region) then return nil end
  local detail = "'region': this is part of a remote task from %s, whose child runs stay in the region that works it."
  return string.format(detail, cjson.encode(run.home_region))
end

-- The code and the detail of a refusal, if they cannot be added.
function graph.objection(run, new)
  if run.ending then return "delivery_lost" end
  local too_far = graph.too_far(run, new)
  if too_far then return "invalid_request", too_far end
  if run.total + new.count > MOST_TASKS then
    local detail = "'tasks': the run would have %d tasks, and the limit is %d."
    return "invalid_request", string.format(detail, run.total + new.count, MOST_TASKS)
  end
  local names, taken = {}, nil
  for i = 1, #new.specs, 2 do
    names[#names + 1] = new.specs[i]
  end
  in_chunks("HMGET", run:key("specs"), names, function(i, spec) taken = taken or (spec and names[i]) end)
  if taken then return "run_conflict", "The run already has a task " .. cjson.encode(taken) .. "." end

  local loose
  in_chunks("HMGET", run:key("specs"), needs_of(new.links), function(i, spec) loose = loose or (not spec and i) end)
  if not loose then return nil end
  local link, detail = new.links[loose], "'tasks': %s needs %s, which is not a task of this run."
  local first = string.match(link.dependents, "[^\n]+")
  return "invalid_request", string.format(detail, cjson.encode(first), cjson.encode(link.need))
end

local STEP_FOR = { done = "need_done", failed = "need_lost", skipped = "need_lost" }

function graph.add(run, new)
  for _, part in ipairs({ "specs", "needs", "dependents", "data" }) do
    in_chunks("HSET", run:key(part), new[part])
  end
  run.has_when = run.has_when or new.has_when or nil
  local start = redis.call("APPEND", run:key("names"), new.names) - #new.names
  run.total, run.counts.waiting = run.total + new.count, run.counts.waiting + new.count

  local needs, known, extended = needs_of(new.links), {}, {}
  in_chunks("HMGET", run:key("dependents"), needs, function(i, dependents)
    known[i] = dependents or ""
    extended[2 * i - 1], extended[2 * i] = needs[i], known[i] .. new.links[i].dependents
  end)
  in_chunks("HSET", run:key("dependents"), extended)
  in_chunks("HMGET", run:key("tasks"), needs, function(i, now)
    local step = now and STEP_FOR[string.match(now, '"state":"(%l+)"')]
    if now and string.find(now, '"is_dropped":true', 1, true) then step = "need_lost" end
    if step then agenda.add(run, step, needs[i], #known[i], #extended[2 * i]) end
  end)
  agenda.add(run, "arm", nil, start, start + new.gated_bytes)
end

return graph
