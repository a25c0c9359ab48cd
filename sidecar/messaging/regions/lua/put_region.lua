-- Make a region a peer, or change what is sent to it. One that is retired stays so.
-- Arguments: name, peer (see `Peer`), only_if_absent
-- Result:    whether it is a peer
local links, peer = use("region_links"), args.peer
if tx.meta.peers and tx.meta.region ~= peer.home then
  local detail = "This namespace is the region %s, and SIDECAR_REGION says %s. Each needs its own NATS and Redis."
  return tx.refuse("invalid_request", string.format(detail, tx.meta.region, peer.home))
end

local known = links.peer(args.name)
if known and known.retired then return false end
if known then
  local is_same = known.send == peer.send and known.max_bytes == peer.max_bytes and known.retention == peer.retention
  if is_same or args.only_if_absent then return true end
  peer.since, peer.full, peer.excess = known.since, known.full, known.excess
end
links.define(args.name, peer)
tx.audit(known and "region.changed" or "region.joined", { region = args.name, send = peer.send })
if not known then tx.hook("region_joined", args.name) end
return true
