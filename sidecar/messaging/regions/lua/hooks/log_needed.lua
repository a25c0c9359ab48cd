-- Events stay in the log until they are packed, which needs no link.
local report = ...
for _, name in ipairs(use("regions").peers()) do
  local peer = use("region_links").peer(name)
  local logged = tonumber(redis.call("HGET", tx.key("region", name), "logged")) or peer.since
  if peer.send ~= "" then report(logged + 1) end
end
