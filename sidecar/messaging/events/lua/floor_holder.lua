-- Say what keeps the log's oldest events from being trimmed.
-- Result: a phrase
local holders = {}
tx.hook("floor_holders", function(phrase) table.insert(holders, phrase) end)
table.insert(holders, "the log's retention and dedup window (SIDECAR_LOG_RETENTION, SIDECAR_DEDUP_WINDOW)")
return table.concat(holders, ", and by ")
