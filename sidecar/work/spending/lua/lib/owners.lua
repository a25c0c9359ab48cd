-- Whom a call is charged to; see `Owner`. Its `line` is its run and that run's ancestors, nearest first.
local runs = use("run")
local owners = {}

owners.line_from = use("ancestry")

local function whole(line, stub)
  if stub then return tx.refuse("run_archived", nil, stub) end
  return line
end

-- An owner with a `region` is that region's word for one of the remote tasks that it works.
local function is_worked_there(run, owner)
  local task = use("task")(run, owner.task)
  return task and task.spec.region == owner.region
end

-- The line, or a refusal that brings an archived run back. It is empty if the run is gone.
function owners.line_of(owner)
  local run = owner.run and runs.get(owner.run)
  if owner.run and not run then return whole({}, runs.stub(owner.run, owner.created)) end
  if run and owner.region and not is_worked_there(run, owner) then return {} end
  return whole(owners.line_from(run and run.created == owner.created and run or nil))
end

-- A plain event's `run` is only its publisher's word, so it counts if that run has the event's tenant.
function owners.run_of(pointer)
  local id = pointer.run or use("queue").head(pointer).run
  local run = id and runs.get(id)
  if id and not run then return nil, runs.stub(id) end
  return run and run.tenant == pointer.tenant and run or nil
end

-- The owner, or a refusal.
function owners.of_work(sub, pointer)
  local run, stub = owners.run_of(pointer)
  local owner = { subscription = sub.name, tenant = pointer.tenant }
  if run then
    owner.run, owner.created, owner.task = run.id, run.created, pointer.task
  end
  return whole(owner, stub)
end

local function as_named(owner, payer)
  for _, field in ipairs({ "run", "tenant" }) do
    if payer[field] and payer[field] ~= owner[field] then
      local own = owner[field] and "the " .. field .. " " .. cjson.encode(owner[field]) or "no " .. field
      local detail = "This call belongs to %s, so it cannot be charged to %s."
      return tx.refuse("invalid_request", string.format(detail, own, cjson.encode(payer[field])))
    end
  end
  return owner
end

-- The owner of a `Payer`, or a refusal. Under a delivery, also its subscription and pointer.
function owners.of_payer(payer)
  if payer.region then return payer end
  if payer.delivery then
    local sub, pointer = use("deliveries").find_current(payer.delivery)
    if not sub then return tx.refuse("delivery_lost") end
    local owner = owners.of_work(sub, pointer)
    return owner and as_named(owner, payer), sub, pointer
  end
  if not payer.run then return { tenant = payer.tenant } end
  local run = runs.get(payer.run)
  if not run then return runs.not_found(payer.run) end
  return as_named({ run = run.id, created = run.created, tenant = run.tenant }, payer)
end

return owners
