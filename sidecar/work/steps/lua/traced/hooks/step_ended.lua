-- A step that begins and ends within one delivery goes beneath that, and any other beside its work's attempts.
local work, step = ...
local _, pointer = work:pointer()
local run = work.run and use("run").get(work.run)
if not (pointer or run) then return end

local head, claim = pointer and use("queue").head(pointer) or {}, pointer and pointer.claim
tx.signal("step_traced", {
  step = step,
  subscription = work.subscription,
  traceparent = head.traceparent or run and run.traceparent,
  delivery = claim and claim.since <= step.began_at and claim.id or nil,
  run = work.run or head.run,
  task = work.task,
}, tx.instance)
