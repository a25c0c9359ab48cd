-- Replace a run with a stub for its copy, unless it has changed meanwhile.
-- Arguments: id, version (nil if the copy was given up), token, first and last (its messages, if it has any)
-- Result:    whether it has moved
local archive = use("archive")
if args.first then
  -- Messages that nobody has reported are those of a sidecar that died, or of writes that Redis has lost.
  local top = tx.number("archive_top")
  if args.first > top + 1 then archive.drop(top + 1, args.first - 1) end
  tx.set("archive_top", args.last)
end

local run = archive.unchanged(args.id, args.version)
if run and args.token / 1000 + archive.WRITE_MS > tx.now then
  if run.archived then archive.drop_copy(run.archived.stub) end
  archive.move_out(run, args)
  return true
end

if args.first then archive.drop_copy(args) end
run = not args.version and use("run").get(args.id)
if run then archive.put_off(run) end
return false
