-- Serves the timer for entries that no script has released.
-- Arguments: id
tx.clear_timer("held_entries", args.id)
if not redis.call("ZSCORE", tx.key("outbox_order"), args.id) then use("outbox").clear(args.id) end
return true
