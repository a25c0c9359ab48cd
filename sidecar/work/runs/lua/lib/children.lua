-- Runs that a piece of work starts. All of this needs format 2, which `RunService.prepare_child` has seen to.
-- `prepared` is that method's value. `parent` is {run, task, step, detach, traceparent, about}. The first three are
-- names. For a plain event `run` and `task` are nil, and `traceparent` and `about` (its `run`) are the event's.
-- A child's `cap_above` is the nearest run above it that had a cap as it began, or is a remote run, which may get one.
--   run_children:ID  set  undetached children that are running, or have such children themselves
-- An undetached child's `attached_to` is the creation fence of its parent, whose id may be used again.
local runs, agenda = use("run"), use("agenda")
local MOST_DEPTH, MOST_LABELS = 32, 16
local children = {}

-- The parent's labels with the child's own, or nil if there are none; and their number.
local function labels_of(above, record)
  local labels, count = {}, 0
  for _, source in ipairs({ above and above.labels or {}, record.labels or {} }) do
    for name, value in pairs(source) do
      count = count + (labels[name] and 0 or 1)
      labels[name] = value
    end
  end
  return count > 0 and labels or nil, count
end

-- The run whose caps the child is under, if any; or nil and its stub.
local function payer_of(parent, record)
  if parent.run then return runs.get(parent.run) end
  local id = (use("level").has("spending") or use("level").has("remote_tasks")) and parent.about
  local run = id and runs.get(id)
  if id and not run then return nil, runs.stub(id) end
  return run and run.tenant == record.tenant and (run.max_cost or run.cap_above or run.home) and run or nil
end

-- True, or a refusal.
function children.check(parent, prepared)
  local above, record = parent.run and runs.get(parent.run), prepared.record
  if parent.run and (not above or above.ending or above.state ~= "running") then return tx.refuse("delivery_lost") end
  local payer, stub = payer_of(parent, record)
  if stub then return tx.refuse("run_archived", nil, stub) end
  if payer and (payer.depth or 0) >= MOST_DEPTH then
    return tx.refuse("invalid_request", "A child run may be " .. MOST_DEPTH .. " deep, and this would be deeper.")
  end
  local too_far = use("graph").too_far(payer, prepared.graph)
  if too_far then return tx.refuse("invalid_request", too_far) end
  if runs.is_taken(record.id) then
    return tx.refuse("run_conflict", "A run with the id " .. cjson.encode(record.id) .. " exists. Choose another id.")
  end
  local _, count = labels_of(above, record)
  if count > MOST_LABELS then
    local detail = "'labels': with its parent's, the run would have %d, and the limit is %d."
    return tx.refuse("invalid_request", string.format(detail, count, MOST_LABELS))
  end
  return use("submission").check(prepared)
end

-- The new run, which has not ended. A large one goes on by its timer.
function children.start(parent, prepared)
  local above, record = parent.run and runs.get(parent.run), prepared.record
  record.parent = { run = parent.run, task = parent.task, step = parent.step }
  record.about = not parent.run and parent.about or nil
  local payer = payer_of(parent, record)
  record.cap_above = payer and ((payer.max_cost or payer.home) and payer.id or payer.cap_above)
  record.home_region = payer and payer.home_region
  record.depth, record.labels = (payer and payer.depth or 0) + 1, labels_of(above, record)
  record.traceparent = above and above.traceparent or parent.traceparent or record.traceparent
  record.attached_to = above and not parent.detach and above.created or nil
  local run = use("submission").create(prepared)
  children.attach(run)
  agenda.advance(run)
  return run
end

local function holder_of(run)
  local above = run.attached_to and runs.get(run.parent.run)
  return above and above.created == run.attached_to and above or nil
end

-- Let a cancel of any ancestor reach this run, also through those that have ended.
function children.attach(run)
  local above = holder_of(run)
  if not above or redis.call("SADD", above:key("children"), run.id) == 0 then return end
  above.has_children = true
  above:save()
  return children.attach(above)
end

-- Forget a run that has ended, once there is nothing beneath it to cancel.
function children.release(run)
  local above = run.state ~= "running" and not children.has_any(run) and holder_of(run)
  if not above then return end
  redis.call("SREM", above:key("children"), run.id)
  if above.state ~= "running" then above:save() end -- it may be ready for the archive now
  return children.release(above)
end

function children.has_any(run) return run.has_children and redis.call("EXISTS", run:key("children")) == 1 end

-- Cancel a run and its undetached descendants. Its timer does the work, so no hook fires within this call.
function children.cancel(id)
  local run = runs.get(id)
  if run then agenda.stop(run, "cancelled") end
end

-- True once all of the run's children have been told.
function children.cancel_some(run)
  repeat
    local id = redis.call("SPOP", run:key("children"))
    if not id then
      children.release(run)
      return true
    end
    children.cancel(id)
    tx.spend(60) -- to store it, and for its timer
  until not tx.has_time()
  return false
end

return children
