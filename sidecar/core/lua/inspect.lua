-- What Redis knows of the namespace.
-- Arguments: commands (all that scripts use), extra_commands (by feature, which count once that is in use)
-- Result:    see `Record`
local features = use("level").features()
local forbidden = use("server").forbidden(args.commands)
for _, feature in ipairs(features) do
  for _, command in ipairs(use("server").forbidden(args.extra_commands[feature] or {})) do
    table.insert(forbidden, command)
  end
end

return {
  now = tx.now,
  epoch = tx.meta.epoch,
  format = tonumber(tx.meta.format),
  features = features,
  state = tx.meta.state,
  opened = tx.meta.opened,
  recovery_plan = tx.meta.recovery_plan,
  top = tx.number("top"),
  top_key = tx.meta.top_key,
  top_admitted_at = tx.number("top_admitted_at"),
  last_copy = tx.number("last_copy"),
  eviction_policy = use("server").eviction_policy(),
  forbidden = forbidden,
}
