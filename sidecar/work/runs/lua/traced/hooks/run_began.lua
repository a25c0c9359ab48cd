-- Open a span beneath the run's `traceparent`, and put it in its place. An ended run that is retried gets another.
local run, is_retry = ...
local trace, parent_id, flags = string.match(run.traceparent, "^(%x+%-%x+%-)(%x+)(%-%x+)$")
run.span = { parent_id = parent_id, since = tx.now, is_retry = is_retry }
run.traceparent = trace .. string.sub(redis.sha1hex(run.incarnation .. tx.text(tx.fence())), 1, 16) .. flags
