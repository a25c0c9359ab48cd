-- The next page of a large run's copy.
-- Arguments: id, version, todo (see `run_keys`)
-- Result:    {page, todo}, or nil if the run has changed or is busy
local archive = use("archive")
local page = archive.unchanged(args.id, args.version) and use("run_keys").read(args.todo)
if not page then return nil end

redis.call("ZADD", archive.QUEUE, tx.now + archive.HOLD_MS, args.id)
return { page = page, todo = args.todo }
