-- Mark a feature as in use, and move the namespace to the format that it needs. Both are for good.
-- Arguments: feature, format, commands (those that only its Lua uses), only_check
-- Result:    whether this call did it
local NAMED = 10
local level = use("level")
if level.has(args.feature) then return false end

local forbidden = use("server").forbidden(args.commands)
if #forbidden > 0 then
  local detail = "The feature %s needs the Redis user to be allowed %s. docs/guides/security.md has the rights."
  return tx.refuse("backend_unavailable", string.format(detail, args.feature, table.concat(forbidden, ", ")))
end

local blockers, phrases = {}, {}
tx.hook("feature_blockers", args.feature, args.format, function(sidecar, why)
  table.insert(blockers, sidecar)
  if #phrases < NAMED then
    table.insert(phrases, string.format("%s on %s (%s) %s", sidecar.agent, sidecar.host, sidecar.id, why))
  end
end)
if #blockers > 0 then
  if #blockers > NAMED then table.insert(phrases, "and " .. #blockers - NAMED .. " more") end
  local detail = "The feature %s needs every sidecar of the namespace to run it: %s. Upgrade or stop each, then repeat."
  detail = string.format(detail, args.feature, table.concat(phrases, "; "))
  return tx.refuse("upgrade_pending", detail, { waiting_for = blockers })
end

if args.only_check then return false end

level.raise(args.format, { args.feature })
tx.audit("namespace.upgraded", { feature = args.feature, format = tx.number("format") })
return true
