-- A link has lost messages, and with them perhaps an erasure or its confirmation.
-- Arguments: region
for _, erasure in ipairs(use("erasure_regions").awaiting(args.region)) do
  if erasure.has_told then
    erasure.has_told = nil
    erasure:save()
    tx.timer("erasure", erasure.id, tx.now)
  end
end
return true
