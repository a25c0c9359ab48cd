-- Forgetting, cancelling and removing steps, which may be too many for one script.
--   steps_to_clear  list  what is left to do: {work}, {calls}, {child, by}, or {owner, is_run} for a set of `works`
-- The marks in a work's record are serials. Up to `forgotten` all steps go, up to `retried` those that are not done,
-- and up to `closed` the open ones are cancelled. A sweep loads each step, which applies them. `swept` is how far it
-- is, and no step is left up to `gone`.
local works, steps = use("work"), use("step")
local TO_CLEAR = tx.key("steps_to_clear")
local clearing = {}

local function add(item)
  redis.call("RPUSH", TO_CLEAR, cmsgpack.pack(item))
  use("tending").soon()
end

local function mark(work, name)
  if work.count == 0 then return end
  if not work.swept then add({ work = work.id }) end
  work[name], work.swept = work.serial, work.gone or 0
  work:save()
end

function clearing.cancel_child(step) add({ child = step.child, created = step.created, by = tx.actor() }) end

function clearing.drop_calls(name) add({ calls = name }) end

function clearing.cancel_open(work)
  if work.open > 0 then mark(work, "closed") end
end

local function forget_with_groups(work, step)
  steps.forget(work, step)
  use("groups").naming(work, step, function(group) forget_with_groups(work, group) end)
end

function clearing.nacked(work, nack, pointer)
  for _, name in ipairs(nack.forget == "all" and {} or nack.forget_steps) do
    local step = steps.get(work, name)
    if step then forget_with_groups(work, step) end
  end
  if nack.forget == "all" then mark(work, "forgotten") end
  tx.hook("work_forgets", work, nack.forget, pointer)
end

function clearing.retried(work, forget)
  mark(work, forget == "all" and "forgotten" or "retried")
  tx.hook("work_forgets", work, forget or "last")
end

function clearing.remove(work)
  if work.is_removed then return end
  use("suspension").unlist(work)
  work.is_removed = true
  tx.hook("work_removed", work)
  if work.open + work.blobs == 0 then return work:destroy() end
  mark(work, "forgotten")
end

-- A subscription has been deleted, or a run destroyed.
function clearing.owner_gone(owner, is_run)
  if redis.call("EXISTS", tx.key("works", owner)) == 1 then add({ owner = owner, is_run = is_run }) end
end

-- Each of these gives true once it is through.
local function sweep(work)
  if not (work and work.swept) then return true end
  while work.swept < work.serial do
    work.swept = work.swept + 1
    if not steps.at(work, work.swept) and (work.gone or 0) == work.swept - 1 then work.gone = work.swept end
    if not tx.has_time() then break end
  end
  if work.swept < work.serial then return work:save() end
  work.swept = nil
  work[work.is_removed and "destroy" or "save"](work)
  return true
end

-- A task outlives its subscription, and is queued again when that is created anew.
local function release_task(work)
  if work:pointer() then return end
  use("suspension").unlist(work)
  local run = use("run").get(work.run)
  local task = run and use("task")(run, work.task)
  if task and task.now.waiting_for then use("suspension").make_ready(task) end
end

local function disown(item)
  repeat
    local id = redis.call("SPOP", tx.key("works", item.owner))
    if not id then return true end
    local work = works.get(id)
    if work and work.run and not item.is_run then
      release_task(work)
    elseif work then
      clearing.remove(work)
    end
  until not tx.has_time()
end

local function cancel(item)
  local run = use("run").get(item.child)
  if run and run.created == item.created then tx.acting_for(item.by, use("children").cancel, item.child) end
  return true
end

-- Do what there is time for. True if more is left.
function clearing.go_on()
  while tx.has_time() do
    local packed = redis.call("LPOP", TO_CLEAR)
    if not packed then return false end
    local item = cmsgpack.unpack(packed)
    local is_through
    if item.work then
      is_through = sweep(works.get(item.work))
    elseif item.calls then
      is_through = use("calls").drop(item.calls)
    else
      is_through = (item.child and cancel or disown)(item)
    end
    if not is_through then redis.call("RPUSH", TO_CLEAR, packed) end
  end
  return true
end

return clearing
