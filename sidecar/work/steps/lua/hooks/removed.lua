-- Steps go with an event that is settled, but stay with a dead letter and with a task.
local sub, pointer, is_dead = ...
local work = use("work").get(pointer.work)
if not work then return end

use("suspension").unlist(work)
if work.run or not is_dead then redis.call("SREM", tx.key("works", sub.incarnation), work.id) end
if is_dead then return end
if sub.rules.callback and not pointer.is_acked then
  tx.hook("callback_work_removed", sub, function(name)
    local step = use("step").get(work, name)
    return step and use("step").with_result(work, step).result
  end)
end
if not work.run then return use("clearing").remove(work) end
-- A task that still expects the pointer has lost it to a recovery, and is queued again.
if work.open > 0 and not use("task_of")(pointer) then use("clearing").cancel_open(work) end
