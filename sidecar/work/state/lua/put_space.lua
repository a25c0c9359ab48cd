-- `history_age` is a record of its own, since a sidecar of format 1 cannot read settings that have it.
-- Arguments: space, settings (JSON), global_settings (instead, if the space is global already), history_ms,
--            only_if_absent
-- Result:    {outcome = "created" | "kept" | "changed", settings, history_ms}
local records, space = use("records"), use("space")(args.space)
local before, was_global = space.settings, space.is_global
if was_global then args.settings = args.global_settings or args.settings end
if before and (args.only_if_absent or before == args.settings and space.history_ms == args.history_ms) then
  return { outcome = "kept", settings = before, history_ms = space.history_ms }
end
if tx.full and not space:exists() then return tx.refuse("storage_full", tx.full) end

use("definitions").put("space", args.space, args.settings)
if args.history_ms then
  records.put("history_age", args.space, tx.text(args.history_ms))
else
  records.remove("history_age", args.space)
end
space:read_settings()
if space.is_global ~= was_global then tx.hook("scope_changed", space) end
space:trim()
tx.audit("space.changed", { space = args.space })
return { outcome = before and "changed" or "created", settings = args.settings, history_ms = args.history_ms }
