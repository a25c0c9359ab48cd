local run = ...
local span = run.span
if not span then return end -- it began at a sidecar without traces

run.span = nil
span.id, span.state, span.agent, span.tasks = run.id, run.state, run.agent, run.total
span.traceparent, span.now = run.traceparent, tx.now
tx.signal("run_traced", span, tx.instance)
