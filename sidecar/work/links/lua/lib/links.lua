-- All of a run's links are signed with one secret, so to drop it revokes them. It is apart from the run, so that a
-- stranger's request brings no run back from the archive.
--   links:ID  string  {secret, created (the run's, or 0 for an id that no run has), expires_at (its last link's)}
local links = {}

local function stored(id)
  local packed = redis.call("GET", tx.key("links", id))
  return packed and cmsgpack.unpack(packed) or nil
end

function links.may_serve(id, created)
  return (tonumber(redis.call("ZSCORE", tx.key("runs"), id)) or 0) == created and not tx.is_erased({ run = id })
end

function links.get(id)
  local signing = stored(id)
  return signing and signing.expires_at > tx.now and links.may_serve(id, signing.created) and signing or nil
end

function links.put(id, signing)
  redis.call("SET", tx.key("links", id), cmsgpack.pack(signing), "PX", signing.expires_at - tx.now)
end

-- True if there were any. The secret is of no use from now on, and tells the sidecars which streams to end.
function links.revoke(id)
  local signing = stored(id)
  if not signing then return false end
  redis.call("DEL", tx.key("links", id))
  tx.signal("links_revoked", { run = id, secret = signing.secret })
  return true
end

return links
