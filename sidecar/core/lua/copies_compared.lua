-- End a comparison of all copies, unless another has been asked for since it began.
-- Arguments: request
tx.clear_timer("compare_copies", "")
if tx.meta.comparing == args.request then
  tx.set("comparing", nil)
  -- The checkpoint may be from the lost writes too, so the next tick writes it afresh.
  tx.set("checkpointed", nil)
  tx.set("upkeep_at", nil)
elseif tx.meta.comparing then
  tx.chore("compare_copies", "", tx.now)
end
return true
