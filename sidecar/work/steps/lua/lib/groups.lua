-- Steps of the kinds `all` and `any`. The work's record has the open ones as `groups`: name -> the size of its members.
-- A group names only steps that exist, and is forgotten with any of them while it is open, so groups form no cycle.
local steps = use("step")
local MOST_OPEN, MOST_BYTES, AT_ONCE = 100, 1024 * 1024, 500
local NOT_YET = 2 ^ 50 -- the rank of a step that is about to be cancelled
local groups = {}

local function field(name) return "\1" .. name end

-- How many of these steps are open, and which was the first to end. Or a refusal.
function groups.survey(work, kind, names)
  local survey = { left = 0, members = "\n" .. table.concat(names, "\n") .. "\n" }
  local bytes, count, lowest = 0, 0, math.huge
  for from = 1, #names, AT_ONCE do
    local last = math.min(from + AT_ONCE - 1, #names)
    local found = work and redis.call("HMGET", work:key(), unpack(names, from, last)) or {}
    for index = from, last do
      local state, serial, rank
      if found[index - from + 1] then
        state, serial, rank = steps.glance(found[index - from + 1])
      end
      if not state or steps.is_forgotten(work, state, serial) then
        local detail = "'%s': this work has no step %s. Start it first, with \"suspend\": false."
        return tx.refuse("invalid_request", string.format(detail, kind, cjson.encode(names[index])))
      elseif state == "waiting" and serial > (work.closed or 0) then
        survey.left = survey.left + 1
      elseif (rank or NOT_YET) < lowest then
        survey.first, lowest = names[index], rank or NOT_YET
      end
    end
    tx.spend(2 * (last - from))
  end
  survey.has_ended = survey.left == 0 or (kind == "any" and survey.first ~= nil)
  for _, size in pairs(work and work.groups or {}) do
    bytes, count = bytes + size, count + 1
  end
  if not survey.has_ended and (count >= MOST_OPEN or bytes + #survey.members > MOST_BYTES) then
    local detail = "'%s': a piece of work may have 100 open 'all' and 'any' steps, with 1 MiB of names together."
    return tx.refuse("too_large", string.format(detail, kind))
  end
  return survey
end

local function outcome(step, first)
  local result = step.kind == "any" and cjson.encode(first) or nil
  return { state = "done", result = result, size = result and #result }
end

function groups.start(work, step, survey, pointer)
  if survey.has_ended then return steps.finish(work, step, outcome(step, survey.first), pointer) end
  step.left, work.groups = survey.left, work.groups or {}
  work.groups[step.name] = #survey.members
  redis.call("HSET", work:key("values"), field(step.name), survey.members)
  steps.open(work, step, pointer)
end

function groups.leave(work, step)
  work.groups[step.name] = nil
  work.groups = next(work.groups) and work.groups
  redis.call("HDEL", work:key("values"), field(step.name))
end

-- Visit the open groups that name this step.
function groups.naming(work, member, visit)
  local names = {}
  for name in pairs(work.groups or {}) do
    if string.find(redis.call("HGET", work:key("values"), field(name)), "\n" .. member.name .. "\n", 1, true) then
      table.insert(names, name)
    end
  end
  for _, name in ipairs(names) do
    local group = steps.get(work, name)
    if group and group.state == "waiting" then visit(group) end
  end
end

function groups.member_ended(work, member)
  local ended = {}
  groups.naming(work, member, function(group)
    group.left = group.left - 1
    steps.save(work, group)
    if group.kind == "any" or group.left == 0 then table.insert(ended, group) end
  end)
  -- The latest first, so that an outer `any` names this step rather than an inner group that it ended.
  table.sort(ended, function(one, other) return one.serial > other.serial end)
  for _, group in ipairs(ended) do
    steps.finish(work, group, outcome(group, member.name))
  end
end

return groups
