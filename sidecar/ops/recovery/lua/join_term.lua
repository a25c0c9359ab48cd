-- Count this sidecar among the term's witnesses. The first to join holds the term against what JetStream has.
-- Arguments: evidence (see `Evidence`), once it has been asked for
-- Result:    {needs_evidence} | {fence (of this join, unless the sidecar had joined already)}
local witnesses = use("witnesses")
if tx.meta.state ~= "open" then return { needs_evidence = false } end
use("terms").note_server()

if not witnesses.is_term_checked() then
  if not args.evidence then return { needs_evidence = true } end
  tx.set("term_checked", tx.number("term"))
  tx.raise_fence(args.evidence.fence_ceiling)
  -- A sidecar whose join was lost is not among the witnesses, and so would not be missed.
  if args.evidence.last_join > tx.number("term_found") then witnesses.note_loss() end
  if args.evidence.has_history then use("records").compare_copies() end
end
return { needs_evidence = false, fence = witnesses.join() and tx.fence() or nil }
