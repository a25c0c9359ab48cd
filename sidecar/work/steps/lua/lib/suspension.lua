-- Work that waits for a step without a worker. Its pointer is parked with {step, at}, and has no claim.
--   suspended:NAME     sorted  sequences
--   suspended_in_runs  sorted  "<run>\n<work>", for those whose event has a run, which work:ID has as "\5"
local queue, deliveries = use("queue"), use("deliveries")
local IN_RUNS = tx.key("suspended_in_runs")
local suspension = { IN_RUNS = IN_RUNS }

function suspension.suspend(sub, pointer, work, step)
  local id, run = pointer.claim.id, queue.head(pointer).run
  pointer.parked, pointer.attempts = { step = step.name, at = tx.now }, pointer.claim.attempt - 1
  pointer.suspensions, pointer.ready_at = (pointer.suspensions or 0) + 1, nil
  deliveries.finish(sub, pointer, "suspended")
  deliveries.audit("delivery.suspended", sub, pointer)
  deliveries.remember(id, { outcome = "suspended", step = step.name, reply = { subscription = sub.name } })
  pointer.claim = nil
  queue.save(sub.name, pointer)
  redis.call("ZADD", tx.key("suspended", sub.name), pointer.sequence, pointer.sequence)
  if run then
    work.is_listed = true
    work:save("\5", run)
    redis.call("ZADD", IN_RUNS, 0, run .. "\n" .. work.id)
  end
  if pointer.lane then use("placing").lend_turn(sub, pointer) end
  queue.wake(sub.name)

  local task = use("task_of")(pointer)
  if task then
    task.now.waiting_for, task.now.retry_at = use("step").waiting_for(step), nil
    task:save()
  end
end

function suspension.unlist(work)
  if not work.is_listed then return end
  redis.call("ZREM", IN_RUNS, redis.call("HGET", work:key(), "\5") .. "\n" .. work.id)
  work.is_listed = nil
  work:save()
end

function suspension.make_ready(task)
  task:set_state("ready")
  task:save()
end

-- A step has ended. If the work is suspended on it, it is dispatched again.
function suspension.wake(work, step)
  local sub, pointer = work:pointer()
  if not (sub and pointer.parked and pointer.parked.step == step.name) then return end
  if pointer.lane then use("placing").reclaim_turn(sub, pointer) end
  redis.call("ZREM", tx.key("suspended", sub.name), pointer.sequence)
  suspension.unlist(work)
  pointer.parked, pointer.queued_at = nil, tx.now
  queue.save(sub.name, pointer)
  queue.offer(sub, pointer)
  queue.audit("event.woken", sub.name, pointer)
  local task = use("task_of")(pointer)
  if task then suspension.make_ready(task) end
end

return suspension
