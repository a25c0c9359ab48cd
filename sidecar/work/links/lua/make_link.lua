-- Arguments: id, created, ttl_ms, secret (taken unless the run has one)
-- Result:    see `Signing`, with the new link's expiry
local links = use("links")
if not links.may_serve(args.id, args.created) then
  return tx.refuse("not_found", "There is no run " .. cjson.encode(args.id) .. ".")
end

local expires_at = tx.now + args.ttl_ms
local signing = links.get(args.id) or { secret = args.secret, created = args.created, expires_at = 0 }
signing.expires_at = math.max(signing.expires_at, expires_at)
links.put(args.id, signing)
tx.audit("link.made", { run = args.id, expires_at = expires_at })
return { secret = signing.secret, created = signing.created, expires_at = expires_at }
