-- Arguments: limit (the stream's, if it has just been read), stored_at and stored (a message's `Head`, to confirm),
--            purged (the base that the stream has just been purged to)
local state = use("journal").state
if args.limit and state.term then state.limit = args.limit end
if args.purged then use("journal_room").note_purge(args.purged) end
if args.stored and state.phase == "open" then use("journal_replay").take_in(args.stored_at, args.stored) end
return use("journal_status").get()
