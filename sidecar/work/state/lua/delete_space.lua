-- Remove a space's keys, history and settings.
-- Arguments: space
-- Result:    the revision that this took
local space = use("space")(args.space)
if not space:exists() then
  return tx.refuse("not_found", "There is no such space; GET /v1/spaces?all=true lists them.")
end

tx.hook("space_deleted", space)
space:wipe()
if space.settings then use("definitions").put("space", space.name, nil) end
use("records").remove("history_age", space.name)
space:read_settings()
return space.head.revision
