-- Arguments: name
-- Result:    see `LinkRecord`
local link, queue = use("region_links").read(args.name), tx.key("region_queue", args.name)
local first = redis.call("LINDEX", queue, 0)
return {
  queued = redis.call("LLEN", queue),
  queued_bytes = tonumber(link.queued_bytes),
  queued_since = first and tonumber(string.sub(first, 1, 16)) or nil,
  packed = tonumber(link.packed),
  logged = tonumber(link.logged),
  confirmed = link.confirmed,
  snapshot = link.snapshot,
  refused = tonumber(link.refused),
  last_refusal = link.last_refusal,
}
