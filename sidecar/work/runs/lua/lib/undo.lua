-- The child run that undoes a run's done tasks: a chain of tasks with the same names, last done first.
-- It has copies of all that it needs, so it can be retried after its parent is gone.
--   run_undoable:ID  sorted  done tasks that have an `undo`, by when they were done
--   run_undo_PART:ID         the child's `run_PART` while it is planned, which may take many scripts
--   run_undone:ID    hash    in the child: the result of each task, and under "NAME\n" its artifacts
local PARTS = { "names", "specs", "needs", "dependents", "data", "undone" }
local undo = {}

local function plan_task(run, plan, name)
  local task = use("task")(run, name)
  local function put(part, field, value)
    if value then redis.call("HSET", run:key("undo_" .. part), field, value) end
  end
  local function read(part, field) return redis.call("HGET", run:key(part), field) end

  local needs = plan.last and 1 or 0
  local spec = {
    id = string.sub(redis.sha1hex(task.spec.id .. " undo"), 1, 32),
    type = "task",
    entry = task.spec.entry,
    needs = needs,
    quorum = needs,
    to = task.spec.undo,
    region = task.spec.region,
    is_remote = task.spec.is_remote,
    gated = not plan.last,
    undone_bytes = task.now.result_bytes,
  }
  put("specs", name, cjson.encode(spec))
  put("data", name, read("data", name .. "\n"))
  put("undone", name, read("results", name))
  local artifacts = read("artifacts", name)
  put("undone", name .. "\n", artifacts)
  plan.has_artifacts = plan.has_artifacts or artifacts ~= false
  if plan.last then
    put("needs", name, plan.last .. "\n")
    put("dependents", plan.last, name .. "\n")
  end
  redis.call("APPEND", run:key("undo_names"), name .. "\n")
  plan.first, plan.last, plan.count = plan.first or name, name, plan.count + 1
  tx.spend(60 + task.now.result_bytes / 200)
end

-- True once the plan is whole.
function undo.plan(run)
  run.undo_plan = run.undo_plan or { count = 0 }
  repeat
    local name = redis.call("ZRANGE", run:key("undoable"), -1, -1)[1]
    if not name then return true end
    plan_task(run, run.undo_plan, name)
    redis.call("ZREM", run:key("undoable"), name)
  until not tx.has_time()
  return false
end

function undo.abandon(run)
  for _, part in ipairs(PARTS) do
    redis.call("UNLINK", run:key("undo_" .. part))
  end
end

-- Make the planned run. The caller advances it.
function undo.create(run)
  local runs, plan = use("run"), run.undo_plan
  local incarnation = string.sub(redis.sha1hex(run.incarnation .. " undo"), 1, 32)
  local id = "undo-" .. incarnation
  if runs.is_taken(id) then id = id .. "-" .. tx.text(tx.fence()) end
  local child = runs.create({
    id = id,
    incarnation = incarnation,
    agent = run.agent,
    traceparent = run.traceparent,
    labels = run.labels,
    tenant = run.tenant,
    parent = { run = run.id },
    depth = (run.depth or 0) + 1,
    lineage = run.lineage,
    home_region = run.home_region,
    is_undo = true,
    input_bytes = run.input_bytes,
    keep_ms = run.keep_ms,
    stale_ms = run.stale_ms,
    probe_ms = run.probe_ms,
  })
  tx.hook("run_began", child, false)
  for _, part in ipairs(PARTS) do
    local planned = run:key("undo_" .. part)
    if redis.call("EXISTS", planned) == 1 then redis.call("RENAME", planned, child:key(part)) end
  end
  redis.call("COPY", run:key("input"), child:key("input"))
  if run.has_artifacts then child:give_artifacts(redis.call("HGET", run:key("artifacts"), "")) end
  child.total, child.counts.waiting = plan.count, plan.count
  use("agenda").add(child, "arm", nil, 0, #plan.first + 1)
  if plan.has_artifacts then use("agenda").add(child, "keep_undone") end
  child:audit("run.created", { tasks = plan.count, parent = run.id })
  run.undo, run.undo_plan, run.has_undoable = id, nil, nil
  run:audit("run.undoing", { undo = id, tasks = plan.count })
  return child
end

return undo
