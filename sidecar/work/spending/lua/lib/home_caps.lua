-- The caps of other regions' runs over the remote tasks that are worked here. Also applies the message "cap".
-- A notice is {id (the run's creation fence), at (a fence), is_reached, is_gone}. CAP is "h<id> <region>".
--   home_caps          hash  CAP -> the `at` of its latest notice
--   home_caps_reached  set   CAPs
local ALL, REACHED = tx.key("home_caps"), tx.key("home_caps_reached")
local home_caps = {}

local function cap_id(region, id) return "h" .. tx.text(id) .. " " .. region end

-- The refusal of a call brings a notice too, which may have been overtaken by a later one.
function home_caps.apply(notice, from)
  local id = cap_id(from.region, notice.id)
  if (tonumber(redis.call("HGET", ALL, id)) or 0) > notice.at then return end
  if notice.is_gone then
    redis.call("HDEL", ALL, id)
  else
    redis.call("HSET", ALL, id, tx.text(notice.at))
  end
  if notice.is_reached then
    redis.call("SADD", REACHED, id)
  elseif redis.call("SREM", REACHED, id) == 1 then
    use("caps").offer_held(id)
  end
end

function home_caps.reached(home)
  for _, id in ipairs(home.line) do
    if redis.call("SISMEMBER", REACHED, cap_id(home.region, id)) == 1 then return cap_id(home.region, id) end
  end
end

local function owner_at(home)
  return { region = home.region, run = home.run, created = home.created, task = home.task }
end

-- The owner at home, if a call of this line must reserve there.
function home_caps.over(line)
  for _, run in ipairs(line) do
    if run.is_undo then return nil end
    for _, id in ipairs(run.home and run.home.line or {}) do
      if redis.call("HEXISTS", ALL, cap_id(run.home.region, id)) == 1 then return owner_at(run.home) end
    end
  end
end

-- `bill.held_at_home` is the id of a reservation there, which this ends.
function home_caps.pass_on(home, bill)
  if not (bill.usage or bill.held_at_home) then return end
  local body = { owner = owner_at(home), usage = bill.usage, id = bill.held_at_home, is_reported = bill.is_reported }
  body.provider = bill.provider
  use("regions").send(home.region, "task_usage", cmsgpack.pack(body))
end

return home_caps
