-- A sidecar folds a key's log, since that can be any amount of work. A space has one fold at a time.
-- The sharing record's `fold` is {key, token, until_ms, arrivals, and the base's id and put}.
-- Writes go on meanwhile. The fold leaves out patches that arrive after it began.
--   global_since:NAME  list  {steps, expires_at} of those that were applied to the value, and so must be to the result
local LEASE_MS = 4000
local folds = {}

local function keep_going(sharing)
  sharing.record.fold.until_ms = tx.now + LEASE_MS
  sharing:save()
  tx.clear_timer("global_fold", sharing.space.name)
  tx.chore("global_fold", sharing.space.name, tx.now + LEASE_MS)
end

-- The key, if the fold with this token is still wanted.
function folds.key_of(space, token)
  local sharing = use("sharing")(use("space")(space))
  local fold = sharing.record.fold
  local key = fold and fold.token == token and use("global_key")(sharing, fold.key)
  return key and key:is_folding() and key or nil
end

function folds.has_same_base(key)
  local fold = key.sharing.record.fold
  return fold.id == key.record.id and fold.put == key.record.put
end

-- The patches after an id, and the id to go on after if there are more.
function folds.page(key, after)
  local patches = {}
  keep_going(key.sharing)
  local last = use("global_walk").patches(key, after, function(id, packed)
    local entry = cmsgpack.unpack(packed)
    tx.spend(5 + #packed / 100)
    if entry.arrival <= key.sharing.record.fold.arrivals then
      patches[#patches + 1] = { id, entry.patch, entry.expires_at }
    end
  end)
  return { patches = patches, last = last }
end

function folds.finish(key)
  local record, sharing = key.record, key.sharing
  sharing.record.fold = nil
  redis.call("UNLINK", sharing:key("since"))
  if record.is_stale then
    redis.call("ZADD", sharing:key("unfolded"), tx.now, key.name)
  else
    record.is_unfolded, record.was_stale = nil, nil
    redis.call("ZREM", sharing:key("unfolded"), key.name)
  end
  key:look_again_at(0)
  sharing:tend_soon()
  key:store()
end

return folds
