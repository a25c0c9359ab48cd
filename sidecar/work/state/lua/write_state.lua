-- Arguments: a `Write`
-- Result:    its revision
local state_part, writes = use("state_part"), { args }
if not state_part.check(writes) then return end
if args.is_needless then
  return tx.refuse("not_found", "There is no key " .. use("json_text").quoted(args.key) .. " to delete.")
end
return state_part.apply(writes)[1]
