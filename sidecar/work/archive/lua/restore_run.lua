-- Bring a page of an archived run back. Several sidecars may do that at once, and any may stop.
-- Arguments: id, token, number (of the page, from 0), page, record (with the last page)
-- Result:    the number of the page that is needed next, or nil if the run is no longer archived as this copy
local archive, stub = use("archive"), use("stubs").get(args.id)
if not stub or stub.token ~= args.token then return nil end
local needed = tonumber(redis.call("HGET", archive.THAWING, args.id)) or 0
if needed ~= args.number then return needed end

use("run_keys").write(args.page)
if args.record then return archive.move_in(stub, args.record) end
redis.call("HSET", archive.THAWING, args.id, needed + 1)
archive.look_in(args.id, archive.HOLD_MS)
return needed + 1
