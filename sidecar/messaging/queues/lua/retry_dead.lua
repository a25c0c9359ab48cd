-- Send a dead letter through the log again, addressed to its subscription alone. A task's is its run's to retry.
-- Arguments: id, entry (for the outbox; nil if the event is gone), forget (see `Forget`)
local dead = use("dead")
local letter = dead.get(args.id)
if not letter then return dead.not_found() end
letter.forget = args.forget
if letter.generation then
  return tx.ask("retry_addressed", letter)
    or tx.refuse("not_retryable", "This task's run has been cancelled, is done without it, or is gone.")
end
if not args.entry then return tx.refuse("not_retryable") end

tx.emit(args.entry)
dead.remove(letter, "dead.retried")
return true
