-- Give a peer up with all that is held for it, or take it back as a new one.
-- Arguments: name, retired, since (the end of the log)
-- Result:    whether that changed anything
local links = use("region_links")
local peer = links.peer(args.name)
if not peer then return tx.refuse("not_found", "There is no region " .. cjson.encode(args.name) .. ".") end
if (peer.retired or false) == args.retired then return false end

peer.retired, peer.full, peer.excess, peer.since = args.retired or nil, nil, nil, args.since
links.define(args.name, peer)
if not args.retired then
  tx.audit("region.joined", { region = args.name, send = peer.send })
  tx.hook("region_joined", args.name)
  return true
end

redis.call("UNLINK", tx.key("region", args.name), tx.key("region_queue", args.name))
tx.clear_timer("region_pack", args.name)
tx.audit("region.retired", { region = args.name })
tx.hook("region_retired", args.name)
links.want_all_snapshots() -- its last changes may have reached this region alone
return true
