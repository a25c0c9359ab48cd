-- Note progress, unless another sidecar is further.
-- Arguments: id, phase; to (the next one); counts (to add); artifacts (to note);
--            at the end of "beginning": last (the log's), and logged and packed (see `Erasure`);
--            in the phase "log": after and scanned, the stretch that the counts are for
-- Result:    the erasure
local MOST = 40 -- in force, of which this region's own are 20 at most
local erasure = use("erasure").get(args.id)
if erasure.phase ~= args.phase or (args.after and args.after ~= (erasure.log_scanned or 0)) then return erasure end
if args.to == "runs" and erasure.origin and #use("erasure").ids_in_force() >= MOST then
  return tx.refuse("backend_unavailable", "Too many erasures are under way.") -- its timer tries again
end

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
  erasure.began, erasure.through = tx.fence(), math.max(args.last, erasure.origin and 0 or tx.number("top"))
  erasure.logged, erasure.packed = args.logged, args.packed
  -- Not before its bound is known, since the peer's later events are arriving.
  if erasure.origin then erasure:set_in_force(true) end
elseif args.to == "records" then
  -- The gate knows the log by its last admitted event, so that must be one which stays.
  erasure:act(tx.announce, "sidecar.erasure.started", { subject = erasure.id }, facts, "erasing " .. erasure.id)
elseif args.to == "log" then
  erasure.log_end = tx.number("top") - 1
elseif args.to == "journal" then
  erasure:set_in_force(false)
  tx.signal("erased", true)
elseif args.to == "regions" then
  if erasure.origin and erasure.counts.runs == 0 then -- it has nothing to pass on
    erasure.awaits = nil
    redis.call("ZREM", tx.key("erasures_abroad"), erasure.id)
  end
  if not erasure.awaits then erasure:finish() end
end
return erasure
