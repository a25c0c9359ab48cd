-- Say what keeps the log's oldest events from being trimmed.
-- Arguments: cursor
-- Result:    a page of {sequence, phrase}
local page = { items = {} }
tx.hook("floor_holders", args.cursor, function(found) page = found end)
return page
