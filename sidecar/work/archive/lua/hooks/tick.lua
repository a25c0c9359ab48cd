-- The sidecar that began to use the archive may have died before it had set the timer.
if tx.meta.archive_scanned ~= "all" then tx.chore("archive", "ended", tx.now) end
