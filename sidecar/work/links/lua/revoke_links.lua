-- Arguments: id
-- Result:    whether the run had any
local had_any = use("links").revoke(args.id)
if had_any then tx.audit("link.revoked", { run = args.id }) end
return had_any
