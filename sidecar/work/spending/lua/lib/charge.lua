-- Add a usage wherever it counts, and give the caps over its owner as they are then.
-- `bill` is {owner, provider, model, usage (nil if only a reservation has ended), at (if not now)}.
local usage, caps = use("usage"), use("caps")
local NEAR = 0.8

local function add(bill, line, keep_ms)
  local owner, more, at = bill.owner, bill.usage, bill.at or tx.now
  for _, run in ipairs(line) do
    run.usage = usage.sum(run.usage, more)
    caps.save(run)
  end
  if line[1] and owner.task then
    local key = line[1]:key("usage")
    redis.call("HSET", key, owner.task, cmsgpack.pack(usage.sum(usage.read(key, owner.task), more)))
  end
  if owner.region then return end -- a tenant's spending and the daily totals are those of the region that did the work
  if owner.tenant then use("tenant_spending").add(owner.tenant, more[usage.COST], at) end
  local row = { tenant = owner.tenant, subscription = owner.subscription, provider = bill.provider, model = bill.model }
  usage.add(row, more, at, keep_ms)
  tx.spend(20 + #line * 5)
end

return function(bill, line, keep_ms)
  if bill.usage then add(bill, line, keep_ms) end
  local home = line[1] and line[#line].home
  if home then use("home_caps").pass_on(home, bill) end
  local over, cost = caps.over(line, bill.owner.tenant), bill.usage and bill.usage[usage.COST] or 0
  for _, cap in ipairs(over) do
    use("reservations").tell_waiters(cap)
    if cap.spent >= NEAR * cap.limit and cap.spent - cost < NEAR * cap.limit then
      tx.hook("counted", "caps_neared", 1, caps.kind(cap))
    end
  end
  return over
end
