-- Stands in for the links: the test takes each message from a list, and decides when it arrives.
local regions = {}

function regions.peers() return cjson.decode(tx.meta.test_peers) end

function regions.has(name) return string.find(tx.meta.test_peers, '"' .. name .. '"', 1, true) ~= nil end

function regions.has_room() return true end

function regions.send(to, _, body)
  for _, peer in ipairs(regions.peers()) do
    if peer == (to or peer) then redis.call("RPUSH", tx.key("test_sent"), peer .. " " .. body) end
  end
  tx.tell_self("sent", true)
end

return regions
