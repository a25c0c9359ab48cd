-- Note progress, unless another sidecar is further.
-- Arguments: id, phase; to (the next one); last (the log's, at the end of "beginning"); counts (to add);
--            artifacts (to note); in the phase "log": after and scanned, the stretch that the counts are for
-- Result:    the erasure
local erasure = use("erasure").get(args.id)
if erasure.phase ~= args.phase or (args.after and args.after ~= (erasure.log_scanned or 0)) then return erasure end

for what, amount in pairs(args.counts or {}) do
  erasure:count(what, amount)
end
for _, sha in ipairs(args.artifacts or {}) do
  erasure:note("artifacts", sha)
end
erasure.phase, erasure.log_scanned = args.to or erasure.phase, args.scanned or erasure.log_scanned
erasure:save()

local facts = { id = erasure.id }
if args.to == "runs" then
  erasure.began, erasure.through = tx.fence(), math.max(args.last, tx.number("top"))
elseif args.to == "records" then
  -- The gate knows the log by its last admitted event, so that must be one which stays.
  erasure:act(tx.announce, "sidecar.erasure.started", { subject = erasure.id }, facts, "erasing " .. erasure.id)
elseif args.to == "log" then
  erasure.log_end = tx.number("top") - 1
elseif args.to == "journal" then
  erasure:set_in_force(false)
  tx.signal("erased", true)
elseif args.to == "done" then
  erasure.ended_at, facts.counts = tx.now, erasure.counts
  tx.clear_timer("erasure", erasure.id)
  local record = { erasure = erasure.id, run = erasure.run, tenant = erasure.tenant, counts = erasure.counts }
  tx.audit("erasure.done", record, erasure.agent)
  tx.announce("sidecar.erasure.done", { subject = erasure.id }, facts, "erased " .. erasure.id)
  tx.wake("erasure:" .. erasure.id, 1000)
end
return erasure
