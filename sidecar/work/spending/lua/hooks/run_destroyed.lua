local run = ...
if not run.max_cost then return end
redis.call("ZREM", tx.key("runs", "with_cap"), run.id)
use("caps").lift_run(run)
use("caps").tell_regions(run, true)
