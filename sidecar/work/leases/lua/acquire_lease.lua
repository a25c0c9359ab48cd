-- Grant a permit if one is free and nobody is ahead in the line.
-- Arguments: name, waiter, permits, ttl_ms, max_hold_ms (nil for no limit), delivery (an id), watched (signal its end),
--            detect_deadlock
-- Result:    {token, fence, expires_at, left_ms} | {held = the lease's view, deadlock} | the waiter's place
local PRIORITY, SHOWN = 5, 100
local lease, waiter = use("lease")(args.name), args.waiter

local function give_up()
  lease.line:leave(waiter.id)
  lease:advance()
end

local sub, pointer
if args.delivery then
  sub, pointer = use("deliveries").find(args.delivery)
  if not sub or pointer.claim.state ~= "claimed" or pointer.claim.expires_at <= tx.now then
    give_up()
    return tx.refuse("delivery_lost")
  end
end

lease.line:front(1) -- a waiter that has gone does not get a say in the number of permits
if not lease:is_idle() and lease.permits ~= args.permits then
  give_up()
  local complaint = "'permits': this lease is in use with %d, not %d. All its callers must give the same number."
  return tx.refuse("invalid_request", string.format(complaint, lease.permits, args.permits))
end

if lease.line:is_within(args.permits - lease.count, waiter, PRIORITY) then
  lease.line:serve(waiter)
  lease:adopt(args.permits)
  local holder = {
    token = waiter.id,
    agent = tx.agent,
    fence = tx.fence(),
    since = tx.now,
    limit_at = args.max_hold_ms and tx.now + args.max_hold_ms,
    ttl_ms = args.ttl_ms,
    delivery = args.delivery,
    watcher = args.watched and tx.instance or nil,
  }
  if pointer then
    local head = use("queue").head(pointer)
    holder.run, holder.task, holder.event, holder.traceparent = head.run, head.task, head.event, head.traceparent
    use("lease_ties").tie(sub, pointer, lease.name, waiter.id)
  end
  local grant = lease:hold(holder, args.ttl_ms)
  lease:audit("lease.granted", holder)
  lease:advance()
  return grant
end

local deadlock = args.detect_deadlock and use("deadlock")(args.delivery, lease.name) or nil
if waiter.wait_ms > 0 and not deadlock then
  local place = lease.line:join(waiter, PRIORITY)
  if pointer then use("lease_ties").tie(sub, pointer, lease.name, waiter.id) end
  lease:advance()
  return place
end

give_up()
tx.no_receipt()
return { held = lease:view(SHOWN), deadlock = deadlock }
