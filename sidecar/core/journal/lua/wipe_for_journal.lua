-- Begin a rebuild from nothing. `replay_journal` removes the namespace's keys first.
-- Arguments: seen, generation, parent (the last term in the stream), base, limit; none of the last four if the journal
--            is lost, and what a rebuild has put into Redis so far is only to be removed
local journal, status = use("journal"), use("journal_status")
local state, base = journal.state, args.base
if not status.is_as_seen(args.seen) or (state.phase == "closed" and not status.may_rebuild(args.seen)) then
  return status.get()
end

journal.reset({ generation = args.generation or state.generation, parent = args.parent, limit = args.limit })
journal.begin_term("closed")
state.wiping, state.filling, state.is_wiped = "0", base and base.position or 0, true
if base then state.position, state.first_replayed, state.tail_bytes = base.position - 1, base.position - 1, 0 end
status.may_rebuild(state)
return status.get()
