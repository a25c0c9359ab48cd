-- Arguments: space, settings (JSON), only_if_absent
-- Result:    {outcome = "created" | "kept" | "changed", settings}
local definitions = use("definitions")
local before = definitions.get("space", args.space)
if before and (args.only_if_absent or before == args.settings) then return { outcome = "kept", settings = before } end

definitions.put("space", args.space, args.settings)
use("space")(args.space):trim()
tx.audit("space.changed", { space = args.space })
return { outcome = before and "changed" or "created", settings = args.settings }
