-- Start the journal afresh, in two steps: pick its generation and term, and record once their marker is in the stream.
-- Arguments: seen, limit; above (the stream's generation) for the first step, marked_at for the second
local journal, status = use("journal"), use("journal_status")
local state = journal.state
if not status.is_as_seen(args.seen) or tx.meta.state ~= "open" then return status.get() end

if not args.marked_at then
  if state.phase == "none" or state.phase == "off" then tx.audit("namespace.durability", { durability = "journal" }) end
  journal.restart(args.above)
elseif use("journal_replay").end_extensions() then
  state.phase, state.position, state.head = "open", args.marked_at, state.term
  state.last, state.stored, state.tail_bytes, state.total, state.purged = 0, 0, 0, 0, 0
end
state.limit = args.limit
return status.get()
