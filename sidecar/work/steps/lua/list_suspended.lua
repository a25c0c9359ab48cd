-- Suspended work: of one run, or else by subscription and sequence.
-- Arguments: subscription, run, limit, cursor (with a run, a work's id; else "<sequence> <subscription>")
-- Result:    a page of `Suspended`; the cursor may be set on a short one
local works, steps = use("work"), use("step")
local items = {}

local function add(name, pointer)
  local step = steps.get(works.get(pointer.work), pointer.parked.step)
  table.insert(items, {
    subscription = name,
    origin = pointer.origin or pointer.sequence,
    head = pointer.head,
    attempt = pointer.attempts + 1,
    since = pointer.parked.at,
    waiting_for = steps.waiting_for(step),
  })
end

local function of_run()
  local from, to = "(" .. args.run .. "\n" .. (args.cursor or ""), "(" .. args.run .. "\v"
  local members = redis.call("ZRANGE", use("suspension").IN_RUNS, from, to, "BYLEX", "LIMIT", 0, args.limit + 1)
  for index, member in ipairs(members) do
    if index > args.limit or (index > 1 and not tx.has_time()) then return string.sub(members[index - 1], -20) end
    local sub, pointer = works.get(string.sub(member, -20)):pointer()
    if sub and pointer.parked and (args.subscription or sub.name) == sub.name then add(sub.name, pointer) end
  end
end

local function next_name(after)
  return redis.call("ZRANGE", tx.key("names", "subscription"), "(" .. after, "+", "BYLEX", "LIMIT", 0, 1)[1]
end

local function by_subscription()
  local after, name = string.match(args.cursor or "", "^(%d+) (.+)")
  after, name = after or "0", args.subscription or name or next_name("")
  while name do
    local key, room = tx.key("suspended", name), args.limit - #items
    for index, sequence in ipairs(redis.call("ZRANGE", key, "(" .. after, "+inf", "BYSCORE", "LIMIT", 0, room + 1)) do
      if index > room or (index > 1 and not tx.has_time()) then return after .. " " .. name end
      add(name, use("queue").load(name, sequence))
      after = sequence
    end
    after, name = "0", not args.subscription and next_name(name)
    if name and not tx.has_time() then return "0 " .. name end
  end
end

local cursor = (args.run and of_run or by_subscription)()
return { items = items, cursor = cursor }
