-- Take every dimension of a cost or none, if nobody is ahead in the line.
-- Arguments: name, waiter, cost, priority, fit (to cut the cost to the budget, rather than refuse it)
-- Result:    {ticket, remaining} | {retry_ms, remaining} | the waiter's place
local COUNTED_AHEAD = 100
local budget, waiter = use("budget")(args.name), args.waiter
if not budget then return use("no_budget")(args.name) end
if args.fit then args.cost = budget:fitted(args.cost) end
local line = budget.line
local had_waiters = line.size > 0

local function give_up()
  line:leave(waiter.id)
  if had_waiters then budget:advance() end
end

local objection = budget:objection(args.cost)
if objection then
  give_up()
  return tx.refuse("invalid_request", objection)
end

if line:is_within(1, waiter, args.priority) and budget:delay_ms(args.cost, args.priority) == 0 then
  budget:issue_ticket(waiter.id, args.cost)
  tx.fence() -- by which the loss of this write would be noticed
  line:serve(waiter)
  if had_waiters then budget:advance() end
  return { ticket = waiter.id, remaining = budget:remaining() }
end

if waiter.wait_ms > 0 and budget:may_have_room(args.cost, tx.now + waiter.wait_ms) then
  local place = line:join(waiter, args.priority, args.cost)
  budget:advance()
  return place
end

give_up()
-- Those ahead in the line are served first, so their costs count toward the wait.
local needed = {}
for dimension, amount in pairs(args.cost) do
  needed[dimension] = amount
end
for _, ticket in ipairs(line:front(COUNTED_AHEAD)) do
  if ticket.priority >= args.priority then
    for dimension, amount in pairs(ticket.wants) do
      needed[dimension] = (needed[dimension] or 0) + amount
    end
  end
end
tx.no_receipt()
return { retry_ms = budget:delay_ms(needed, args.priority), remaining = budget:remaining() }
