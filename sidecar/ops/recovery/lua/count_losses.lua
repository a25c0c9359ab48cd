-- Arguments: first, trusted (the stretch of the log that pointers may still point into), cursor
-- Result:    a page with, for each subscription, how many pointers it has outside that stretch
return use("subscriptions").page(args.cursor, function(name, add)
  local unsettled = tx.key("unsettled", name)
  local offloaded = use("queue").OFFLOADED
  local kept = redis.call("ZCOUNT", unsettled, args.first, args.trusted)
    + redis.call("ZCOUNT", unsettled, offloaded, offloaded + args.trusted)
  add(redis.call("ZCARD", unsettled) - kept)
end)
