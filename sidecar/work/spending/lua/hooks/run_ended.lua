-- A detached child that goes on spending gets the run capped again.
local run = ...
if not run.max_cost then return end
redis.call("ZREM", tx.key("runs", "with_cap"), run.id)
use("caps").lift_run(run)
