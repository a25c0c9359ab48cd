-- Arguments: id; owners (see `Owner`), or copies ({created, token} of messages in the archive)
-- Result:    for each, whether it is to go
local erasure, verdicts = use("erasure").in_force(args.id), {}
for i, it in ipairs(args.owners or args.copies) do
  local below = erasure and args.copies and tonumber(redis.call("ZSCORE", erasure:key("copies"), tx.text(it[1])))
  verdicts[i] = erasure and (args.owners and erasure:covers(it) or below and it[2] < below) or false
end
return verdicts
