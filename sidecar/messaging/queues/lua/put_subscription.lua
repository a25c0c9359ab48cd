-- Create a subscription or change its settings. Its queue, and whether it is paused, stay as they are.
-- Arguments: name, settings (JSON), types (joined by spaces), secret, token, profile, agent (who calls back),
--            only_if_absent; based_on (the record's text that the settings were worked out from, or "" for none);
--            on a second call, once the log is admitted up to its tail: incarnation, start_after
-- Result:    {outcome = "created" | "kept" | "changed", text, is_restaging}
--            | {outcome = "needs_tail", watermark} | {outcome = "needs_backfill"}
--            | {outcome = "stale", text} if the record is not `based_on`
local subscriptions = use("subscriptions")
local MOST_EARLIER = 8
local sub = subscriptions.get(args.name)

if args.based_on and args.based_on ~= (sub and sub.text or "") then
  tx.no_receipt()
  return { outcome = "stale", text = sub and sub.text }
end

local agent, signer = args.secret and "" or args.agent, args.secret and args.agent
local is_repeat = sub and sub.settings == args.settings and sub.secret == args.secret and sub.profile == args.profile
is_repeat = is_repeat and sub.token == args.token
is_repeat = is_repeat and (not sub.rules.callback or (sub.agent == agent and sub.signer == signer))
if is_repeat or (sub and args.only_if_absent) then
  use("queue").wake(sub.name)
  return { outcome = "kept", text = sub.text }
end
if tx.full and not sub then return tx.refuse("storage_full", tx.full) end

local rules, before = subscriptions.rules(args.settings), sub and sub.rules or {}
if rules.budget and rules.budget ~= before.budget then
  local budget = use("budget")(rules.budget)
  if not budget or budget:objection({ requests = 1 }) then
    local detail = "'budget': there is no budget %s with a dimension 'requests' that a dispatch can take 1 from."
    return tx.refuse("invalid_request", string.format(detail, cjson.encode(rules.budget)))
  end
end
local function turns_in(it) return tostring(it.fair and (tonumber(it.fair.max_in_flight) or 0)) .. type(it.ageing) end
local has_new_layout = sub
  and (rules.order ~= before.order or rules.debounce ~= before.debounce or turns_in(rules) ~= turns_in(before))
if has_new_layout and not use("restaging").can_begin(sub.name) then
  if tx.full then return tx.refuse("storage_full", tx.full) end -- the back-fill waits for room
  tx.no_receipt()
  return { outcome = "needs_backfill" }
end
if not args.incarnation and (not sub or sub.types ~= args.types) then
  tx.no_receipt()
  return { outcome = "needs_tail", watermark = tx.number("watermark") }
end

local top, is_new = tx.number("top"), sub == nil
if is_new then
  sub = {
    name = args.name,
    incarnation = args.incarnation,
    created = tx.text(tx.fence()),
    -- Below the floor, the log may be purged at any moment.
    start_after = math.max(args.start_after, tx.number("floor") - 1),
    live_after = top,
  }
elseif sub.types ~= args.types then
  -- A back-fill or a recovery must match each old entry against the types that were in force for it.
  local finished, earlier = use("queue").finished_through(sub.name), {}
  for _, period in ipairs(sub.earlier or {}) do
    if period.through > finished and period.through < top then table.insert(earlier, period) end
  end
  local last = sub.earlier and sub.earlier[#sub.earlier]
  table.insert(earlier, last and last.through >= top and last or { through = top, types = sub.types })
  sub.earlier = { unpack(earlier, math.max(1, #earlier - MOST_EARLIER + 1)) }
end
sub.settings, sub.types, sub.secret, sub.agent, sub.signer = args.settings, args.types, args.secret, agent, signer
sub.profile, sub.token = args.profile, args.token
if has_new_layout then sub.layout = (sub.layout or 0) + 1 end
sub = subscriptions.save(sub)

local is_restaging = has_new_layout and use("restaging").begin(sub)
if before.budget then redis.call("SREM", tx.key("starved", before.budget), sub.name) end
if before.breaker and not rules.breaker then use("breaker").close(sub.name) end
if before.max_backlog then use("capacity")(sub) end
if is_new then
  subscriptions.start_backfill(sub, sub.start_after)
  tx.hook("queue_renewed", sub)
end
tx.audit(is_new and "subscription.created" or "subscription.changed", { subscription = sub.name })
use("queue").wake(sub.name)
return { outcome = is_new and "created" or "changed", text = sub.text, is_restaging = is_restaging }
