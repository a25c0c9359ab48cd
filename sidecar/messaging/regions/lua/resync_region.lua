-- The peer cannot go on from where it is. With a cause, one side has lost something; without, the peer is new.
-- Arguments: name, cause
local links = use("region_links")
if not use("regions").has(args.name) then return false end
if args.cause then
  links.resync(args.name, args.cause)
else
  links.want_snapshot(args.name)
end
return true
