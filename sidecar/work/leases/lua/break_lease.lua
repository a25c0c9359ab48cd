-- An operator takes the lease from all its holders, or from one. Waiters stay in line.
-- Arguments: name, fence (of the one holder; else all)
-- Result:    how many lost it
local lease, broken = use("lease")(args.name), 0
for _, holder in ipairs(lease:all_holders(0)) do
  if (args.fence or holder.fence) == holder.fence then
    lease:remove(holder, "broken")
    broken = broken + 1
  end
end
lease:advance()
if args.fence and broken == 0 then
  return tx.refuse("lease_lost", "Nobody holds the lease with this fence any more, so nothing was broken.")
end
return broken
