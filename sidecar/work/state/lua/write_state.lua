-- Arguments: a `Write`
-- Result:    its revision; for the purge of a key that had been deleted, that of its deletion
local state_part, writes = use("state_part"), { args }
if args.delivery then
  args.cause = use("deliveries").cause_of(args.delivery)
  if not args.cause then return end
end
if not state_part.check(writes) then return end
-- Other regions may have a history of a key that is absent here.
if args.purge and use("space")(args.space).is_global and tx.meta.region then args.is_needless = false end
local revision = not args.is_needless and state_part.apply(writes)[1]
if args.purge then revision = use("purge").begin(use("space")(args.space), args.key) or revision end
return revision or tx.refuse("not_found", "There is no key " .. use("json_text").quoted(args.key) .. " to delete.")
