-- The kind `event`. Its value is an entry for the outbox.
return {
  apply = function(entry, from)
    -- An earlier batch's sidecar may have died before its events were in the log, and these must not overtake them.
    entry.follows_held = from.outbox_waits or nil
    tx.emit(entry)
  end,
}
