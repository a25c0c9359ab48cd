-- After an outage: begin a new history for each space in which Redis has lost a position that this sidecar saw.
-- Arguments: a list of {space, position}
-- Result:    true
for _, seen in ipairs(args) do
  tx.spend(100)
  use("space")(seen[1]):disown_if_lost(seen[2])
end
return true
