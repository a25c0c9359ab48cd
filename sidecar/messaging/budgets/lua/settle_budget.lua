-- Refund or charge the difference between what was taken and what was used, once.
-- Arguments: name, ticket, cost, fit (to leave out dimensions that the budget lacks)
-- Result:    {duplicate, remaining}
local budget = use("budget")(args.name)
if not budget then return use("no_budget")(args.name) end
if args.fit then args.cost = budget:fitted(args.cost, true) end
local objection = budget:objection(args.cost, true)
if objection then return tx.refuse("invalid_request", objection) end

local key = tx.key("taken", args.ticket)
local packed = redis.call("GET", key)
local ticket = packed and cmsgpack.unpack(packed)
if not ticket or ticket.name ~= args.name then
  return tx.refuse("not_found", "'ticket' is not from a take of this budget in the last hour. What was taken stands.")
end

if not ticket.settled then
  budget:close_ticket(ticket, args.cost)
  redis.call("SET", key, cmsgpack.pack({ name = args.name, settled = true }), "KEEPTTL")
  budget:advance()
end
return { duplicate = ticket.settled or false, remaining = budget:remaining() }
