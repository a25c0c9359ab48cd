-- Arguments: name
-- Result:    see `LinkRecord`
local link, queue = use("region_links").read(args.name), tx.key("region_queue", args.name)
local function fence_at(index)
  local item = redis.call("LINDEX", queue, index)
  return item and tonumber(string.sub(item, 1, 16)) or nil
end

return {
  queued = redis.call("LLEN", queue),
  queued_bytes = tonumber(link.queued_bytes),
  queued_since = fence_at(0),
  queued_until = fence_at(-1),
  packed = tonumber(link.packed),
  logged = tonumber(link.logged),
  confirmed = link.confirmed,
  snapshot = link.snapshot,
  refused = tonumber(link.refused),
  last_refusal = link.last_refusal,
}
