-- Have a snapshot taken that begins after this position, so that all up to there is purged.
-- Arguments: after
-- Result:    see `Status`
local state = use("journal").state
if args.after and state.phase == "open" and (state.wanted_after or 0) < args.after then
  state.wanted_after = args.after
  tx.timer("journal", "", tx.now)
end
return use("journal_status").get()
