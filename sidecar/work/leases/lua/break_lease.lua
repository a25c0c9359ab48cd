-- An operator takes the lease from all its holders. Waiters stay in line.
-- Arguments: name
-- Result:    how many held it
local lease = use("lease")(args.name)
local holders = lease:all_holders(0)
for _, holder in ipairs(holders) do
  lease:remove(holder, "broken")
end
lease:advance()
return #holders
