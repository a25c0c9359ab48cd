-- Send a dead letter through the log again, addressed to its subscription alone.
-- Arguments: id, entry (for the outbox; nil if the event is gone)
local dead = use("dead")
local letter = dead.get(args.id)
if not letter then return dead.not_found() end
if not args.entry then return tx.refuse("not_retryable") end

tx.emit(args.entry)
dead.remove(letter, "dead.retried")
return true
