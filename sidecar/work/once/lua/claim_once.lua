-- Give permission to act, if nobody has had it, or if the outcome is unknown and the caller takes the risk.
-- Arguments: name, waiter, ttl_ms, keep_ms, retry, delivery (an id)
-- Result:    {token, expires_at} | {refused = the view} | the waiter's place
local PRIORITY = 5
local once, waiter = use("once")(args.name), args.waiter
local state = once:state()

local cause = args.delivery and use("deliveries").cause_of(args.delivery)
if args.delivery and not cause then
  once.line:leave(waiter.id)
  once:advance()
  return
end

local result
if state == "absent" or (state == "unknown" and args.retry) then
  once.line:serve(waiter)
  once:claim(waiter.id, args.ttl_ms, args.keep_ms, cause)
  result = { token = waiter.id, expires_at = once.expires_at }
elseif state == "in_progress" and waiter.wait_ms > 0 then
  result = once.line:join(waiter, PRIORITY)
else
  once.line:leave(waiter.id)
  tx.no_receipt()
  tx.hook("counted", "duplicates_suppressed", 1, "once")
  result = { refused = once:view(true) }
end
once:advance()
return result
