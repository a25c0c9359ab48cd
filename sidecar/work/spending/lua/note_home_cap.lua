-- A remote task's home has set a cap, or refused a call since one is reached.
-- Arguments: region, notice (see `home_caps`), delivery
use("home_caps").apply(args.notice, args)
local sub, pointer = use("deliveries").find_current(args.delivery or "")
if sub then use("caps").note_refusal(sub, pointer) end
return true
