-- Create a run and start its first tasks, unless it exists.
-- Arguments: see `submission`; and on a first call, if the id may have been used before: dedup_ms
-- Result:    {created, more (on its agenda)} | {needs_period}
local run = use("run").get(args.record.id) or use("run").stub(args.record.id)
if run then
  -- A stub has the start of the fingerprint.
  local is_same = run.fingerprint and string.sub(args.record.fingerprint, 1, #run.fingerprint) == run.fingerprint
  if is_same then return { created = false, more = false } end
  return tx.refuse("run_conflict", "A run with this id exists, and its body differs. Choose another id.")
end
if not use("submission").check(args) then return end

-- The sidecar's idea of the time may be stale, or a lost run from an earlier period may have events that dedup knows.
if args.dedup_ms then
  local is_stale = tx.now >= args.period[1] * (args.period[2] + 1)
  if is_stale or use("witnesses").doubted() / 1000 + args.dedup_ms > tx.now then
    tx.no_receipt()
    return { needs_period = true }
  end
end

return { created = true, more = use("agenda").advance(use("submission").create(args), true) }
