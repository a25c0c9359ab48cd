-- Keep a snapshot's timer from firing while a sidecar works on it, and end it.
-- Arguments: name, sent (the request that has been served)
-- Result:    the request that is open, if any
local BUSY_MS = 6000
local links = use("region_links")
local link = links.read(args.name)
if args.sent == link.snapshot then links.set(args.name, link, "snapshot", nil) end
tx.clear_timer("region_snapshot", args.name)
if link.snapshot then tx.timer("region_snapshot", args.name, tx.now + BUSY_MS) end
return link.snapshot
