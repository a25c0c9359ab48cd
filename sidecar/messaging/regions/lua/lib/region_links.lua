-- A peer's definition (see `Peer`), and the state of both directions of its link.
--   region:PEER  hash
--     out:  origin (of the chain of packs), queued_bytes, packed (the last fence that is in a pack), logged and epoch
--           (how far the log has been read), confirmed (see `Confirmed`), snapshot (a fence, while one is due)
--     in:   peer (its origin), heard_at, cursor, mark (the highest fence that was applied), floor (up to which
--           messages are repeats), outbox (the last that it filled), refused, last_refusal
local definitions, regions = use("definitions"), use("regions")
local links = {}

function links.peer(name)
  local text = definitions.get("region", name)
  return text and cjson.decode(text)
end

-- Bring the meta hash in line with the definition.
function links.index(name, peer)
  local names = { not peer.retired and name or nil }
  for _, other in ipairs(regions.peers()) do
    if other ~= name then table.insert(names, other) end
  end
  table.sort(names)
  tx.set("peers", names[1] and table.concat(names, " "))
  tx.set("peer_full:" .. name, peer.full and tx.text(peer.excess or 0) or nil)
  if not peer.retired then tx.set("region", peer.home) end
end

function links.define(name, peer)
  definitions.put("region", name, cjson.encode(peer))
  links.index(name, peer)
end

function links.read(name)
  local link, fields = {}, redis.call("HGETALL", tx.key("region", name))
  for i = 1, #fields, 2 do
    link[fields[i]] = fields[i + 1]
  end
  return link
end

-- Set a field, unless `link` shows that it has the value: an idle link writes nothing. nil removes it.
function links.set(name, link, field, value)
  value = type(value) == "number" and tx.text(value) or value
  if link[field] == value then return end
  link[field] = value
  if value then return redis.call("HSET", tx.key("region", name), field, value) end
  redis.call("HDEL", tx.key("region", name), field)
end

function links.want_snapshot(name)
  redis.call("HSET", tx.key("region", name), "snapshot", tx.text(tx.fence()))
  tx.timer("region_snapshot", name, tx.now)
end

-- A region that has lost writes may have sent them to one peer only, which then has to pass them on.
function links.want_all_snapshots()
  for _, name in ipairs(regions.peers()) do
    links.want_snapshot(name)
  end
end

-- One side of the link has lost writes, so both send all that they have.
function links.resync(name, cause)
  links.want_all_snapshots()
  regions.send(name, "resync", "")
  tx.audit("region.resynced", { region = name, cause = cause })
  tx.announce("sidecar.region.resynced", { subject = name }, { region = name, cause = cause })
end

function links.not_a_peer(name)
  local why = links.peer(name) and "has retired the region " or "has no [regions] entry for the region "
  return tx.refuse("invalid_request", "The region " .. (tx.meta.region or "there") .. " " .. why .. name .. ".")
end

return links
