-- Have every sidecar refuse new work, because a stream that follows Redis has no room. Its next success undoes this.
-- Arguments: store ("audit" or "copies"), reason
tx.set("full_" .. args.store, args.reason)
-- Another sidecar may have finished the work meanwhile, and then nothing else would undo it.
tx.chore(args.store, "", tx.now + 1000)
return true
