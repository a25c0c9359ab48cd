-- Exchange snapshots of a space with a region. Without one, only with those that have yet to answer or that have not
-- been heard to the end, since their messages may have been refused under earlier settings.
-- Arguments: space, region
local sharing = tx.meta.region and use("sharing")(use("space")(args.space))
if not (sharing and sharing.record.is_on) then return false end

for region, peer in pairs(sharing.record.peers) do
  local is_wanted = region == args.region or not args.region and peer.shares ~= false and not peer.clock
  if is_wanted and peer.began_at < tx.now then sharing:begin(region, true) end
end
sharing:tend_soon()
return true
