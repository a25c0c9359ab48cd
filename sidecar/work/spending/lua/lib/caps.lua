-- The caps over a call, and what happens when one is reached or lifted.
-- A cap is {id, limit, spent} with a `run`, or with a `tenant` and `per`. Its id is "r<created>" or "t<tenant>".
--   runs:with_cap  sorted  ids of running runs that have `max_cost`, by creation
--   runs:capped    sorted  ids of runs that are `capped`, likewise
local tenants, usage = use("tenant_spending"), use("usage")
local CAPPED_RUNS = tx.key("runs", "capped")
local caps = {}

function caps.id_of_run(run) return "r" .. tx.text(run.created) end

-- Store a run whose usage or cap has changed. The archive must not take an earlier copy of it for current.
function caps.save(run)
  if run.state ~= "running" then run.cost_changed = tx.fence() end
  run:save()
end

-- What `home_caps` takes.
function caps.notice(run) return { id = run.created, at = tx.fence(), is_reached = run.capped } end

-- Tell the regions that work remote tasks under the run how its cap stands.
function caps.tell_regions(run, is_gone)
  for region in pairs(run.regions or {}) do
    local notice = caps.notice(run)
    notice.is_gone = is_gone
    use("regions").send(region, "cap", cmsgpack.pack(notice))
  end
end

-- An undo run, and all beneath it, is exempt from the caps above.
function caps.over(line, tenant)
  local found = {}
  for _, run in ipairs(line) do
    if run.max_cost then
      local spent = run.usage and run.usage[usage.COST] or 0
      table.insert(found, { id = caps.id_of_run(run), run = run, limit = run.max_cost, spent = spent })
    end
    if run.is_undo then break end
  end
  local cap = tenant and tenants.cap(tenant)
  if cap then
    cap.id, cap.tenant, cap.spent = "t" .. tenant, tenant, tenants.spent(tenant, cap.per)
    table.insert(found, cap)
  end
  return found
end

function caps.kind(cap) return cap.run and "run" or "tenant" end

-- `needed` is the estimate of the call that did not fit, if it was a call.
function caps.reach(cap, needed)
  local run, tenant = cap.run, cap.tenant
  if run and run.capped or tenant and tenants.is_capped(tenant) then return end
  local function facts()
    return { max_cost = cap.limit / 1e9, spent = cap.spent / 1e9, needed = needed and needed / 1e9 }
  end
  if run then
    run.capped = true
    redis.call("ZADD", CAPPED_RUNS, run.created, run.id)
    if run.state == "running" then run:touch() end
    caps.save(run)
    caps.tell_regions(run)
    run:audit("run.capped", facts())
    run:announce("sidecar.run.capped", tx.text(tx.fence()), {}, facts())
  else
    tx.timer("spending", "tenant " .. tenant, tenants.mark_capped(tenant, cap))
    local data = facts()
    data.tenant, data.per = tenant, cap.per
    tx.audit("tenant.capped", data)
    tx.announce("sidecar.tenant.capped", { subject = tenant, tenant = tenant }, data)
  end
  tx.hook("counted", "caps_reached", 1, caps.kind(cap))
end

-- Offer again what a cap has held back. True if there is more, with which a timer goes on.
function caps.offer_held(id)
  local is_through = use("capped_work").offer_some(id, function(pointer)
    local run = pointer.run and use("run").get(pointer.run)
    if run and run.state == "running" then run:touch() end -- it may stall from now on
  end)
  if not is_through then tx.timer("spending", "held " .. id, tx.now) end
  return not is_through
end

function caps.lift_run(run)
  if not run.capped then return end
  run.capped = nil
  redis.call("ZREM", CAPPED_RUNS, run.id)
  run:audit("run.uncapped", {})
  caps.tell_regions(run)
  caps.offer_held(caps.id_of_run(run))
end

local function lift_tenant(name)
  if not tenants.unmark(name) then return end
  tx.audit("tenant.uncapped", { tenant = name })
  caps.offer_held("t" .. name)
end

function caps.lift(cap)
  if cap.run then return caps.lift_run(cap.run) end
  lift_tenant(cap.tenant)
end

-- Let a capped tenant go on if its period has ended or its cap has risen.
function caps.review_tenant(name)
  local is_capped, ends_at = tenants.is_capped(name)
  tx.clear_timer("spending", "tenant " .. name)
  if is_capped then return tx.timer("spending", "tenant " .. name, ends_at) end
  lift_tenant(name)
end

-- A capped run is never archived, but one in between may be. The work's next call then brings that back.
local function reached_over(pointer)
  if pointer.tenant and tenants.is_capped(pointer.tenant) then return "t" .. pointer.tenant end
  if redis.call("EXISTS", CAPPED_RUNS, tx.key("home_caps_reached")) == 0 then return nil end
  local owners = use("owners")
  for _, run in ipairs((owners.line_from((owners.run_of(pointer))))) do
    if run.capped then return caps.id_of_run(run) end
    if run.is_undo then return nil end
    if run.home then return use("home_caps").reached(run.home) end
  end
end

-- The id of a cap that has been reached, and keeps this pointer from being dispatched.
-- The sidecars' own events pass, or else nobody could be told of the cap.
function caps.holding(pointer)
  local id = reached_over(pointer)
  return id and not string.find(use("queue").head(pointer).type or "", "^sidecar%.") and id or nil
end

-- The delivery has got a 402, so its nack costs no attempt.
function caps.note_refusal(sub, pointer)
  if not caps.holding(pointer) then return end -- or else its retries would be free and immediate
  pointer.claim.is_capped = true
  use("queue").save(sub.name, pointer)
end

return caps
