-- Put a fold's result into force.
-- Arguments: space, token, value, expires_at, caught_up (how many of `global_since` are in it), is_contested (whether
--            the log has patches older than the base), base (its settled part: {id, folded, value, expires_at})
-- Result:    nil; or further patches, if they are too much work to apply here
local AT_ONCE = 100
local ids, key = use("change_ids"), use("global_folds").key_of(args.space, args.token)
if not key then return nil end
local record, sharing = key.record, key.sharing

local value, expires_at, since = args.value, args.expires_at, {}
if record.was_stale then
  use("patch_work").allow(400)
  local count = redis.call("LLEN", sharing:key("since"))
  for index = args.caught_up, count - 1 do
    local patch = cmsgpack.unpack(redis.call("LINDEX", sharing:key("since"), index))
    since[#since + 1], expires_at = patch, patch.expires_at or expires_at
    value = value and count - args.caught_up <= AT_ONCE and key.patched(value, patch.steps)
    if index < count - 1 and not tx.has_time() then return since end
  end
  if not value then return since end
  key:show(value, expires_at)
end

local base = args.base
record.is_contested = args.is_contested or record.is_contested
if base and use("global_folds").has_same_base(key) and ids.time(base.id) <= sharing:horizon() then
  record.id, record.folded = base.id, ids.join(record.folded, base.folded)
  record.has_value, record.expires_at = true, base.expires_at
  key:keep_base(base.value)
  if record.is_contested then sharing:send(key:base_message()) end
  record.is_contested = nil
end
use("global_folds").finish(key)
