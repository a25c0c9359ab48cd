-- What Redis knows of the namespace.
-- Arguments: commands (all that scripts use)
-- Result:    see `Record`
return {
  now = tx.now,
  epoch = tx.meta.epoch,
  format = tonumber(tx.meta.format),
  state = tx.meta.state,
  opened = tx.meta.opened,
  recovery_plan = tx.meta.recovery_plan,
  top = tx.number("top"),
  top_key = tx.meta.top_key,
  top_admitted_at = tx.number("top_admitted_at"),
  last_copy = tx.number("last_copy"),
  eviction_policy = use("server").eviction_policy(),
  forbidden = use("server").forbidden(args.commands),
}
