-- Arguments: own (this sidecar's report, so that it is current in its own answer)
-- Result:    every live instance
local presence = use("presence")
if args.own then presence.renew(args.own) end
return presence.alive()
