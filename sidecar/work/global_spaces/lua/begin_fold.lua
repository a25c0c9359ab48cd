-- Serves the timer `global_fold`. See `global_folds`.
-- Arguments: space
-- Result:    the next key's base and first patches; nil if there is none, or another sidecar is at work
local folds, sharing = use("global_folds"), tx.meta.region and use("sharing")(use("space")(args.space))
local record = sharing and sharing.record or {}
if record.fold and record.fold.until_ms > tx.now then return nil end
local name = record.is_on and redis.call("ZRANGE", sharing:key("unfolded"), 0, 0)[1]
if not name then return tx.clear_timer("global_fold", args.space) end

local key = use("global_key")(sharing, name)
local base = key.record
if not key:has_patches() then
  key:stop_folding()
  record.fold = nil
  folds.finish(key)
  return { token = 0, page = { patches = {} } }
end

-- A fold that was given up may have been for a stale value.
local was_stale = base.is_stale or base.was_stale
record.fold = { key = name, token = tx.fence(), arrivals = record.arrivals, id = base.id, put = base.put }
base.is_stale, base.was_stale = nil, was_stale
key:store()
redis.call("UNLINK", sharing:key("since"))
return {
  token = record.fold.token,
  id = base.id,
  value = key:base_value(),
  expires_at = base.expires_at,
  horizon = sharing:horizon(),
  page = folds.page(key, base.put),
}
