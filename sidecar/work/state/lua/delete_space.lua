-- Remove a space's keys, history and settings. That takes a revision, and the history begins anew from there.
-- Arguments: space
-- Result:    that revision
local PARTS = { "versions", "values", "patches", "current", "keys", "key_versions", "expiring", "purging" }
local space = use("space")(args.space)
if not space:exists() then
  return tx.refuse("not_found", "There is no such space; GET /v1/spaces?all=true lists them.")
end

for _, part in ipairs(PARTS) do
  redis.call("UNLINK", space:key(part)) -- Redis frees a large one in the background
end
tx.clear_timer("space", space.name)
tx.clear_timer("history", space.name)
if space.settings then use("definitions").put("space", space.name, nil) end
use("records").remove("history_age", space.name)
use("skips").before_write(space.head)
space.head = use("empty_spaces").head_at(space.head.revision + 1, tx.fence())
space:save()
tx.spend(200)

local facts = { space = space.name, revision = space.head.revision }
tx.audit("space.deleted", facts)
if space.announces then tx.announce("sidecar.space.deleted", { subject = space.name }, facts) end
space:read_settings()
tx.signal("state_removed", { space.name, space.head.revision, space.head.stamp }, space:followers())
tx.signal("state_reset", space.name, space:followers())
return space.head.revision
