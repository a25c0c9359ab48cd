-- The outgoing stream has been given more room for a peer than its limit makes for.
-- Arguments: name, excess (bytes)
local links = use("region_links")
local peer = links.peer(args.name)
if not peer or peer.retired or (peer.excess or 0) >= args.excess then return false end
peer.excess = args.excess
links.define(args.name, peer)
return true
