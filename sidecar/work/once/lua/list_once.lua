-- Claims that are not done, in order of expiry.
-- Arguments: state ("unknown", "in_progress", or nil for both), after (a listing), limit
-- Result:    {views, last (the listing to go on after, if there is more)}
local open, unexpired = tx.key("once_open"), string.format("%015d", tx.now + 1)
local from, to = "(" .. args.after, "+"
if args.state == "unknown" then to = "(" .. unexpired end
local reached = tonumber(string.sub(args.after, 1, 15)) or 0
if args.state == "in_progress" and reached <= tx.now then from = "[" .. unexpired end

local listings = redis.call("ZRANGE", open, from, to, "BYLEX", "LIMIT", 0, args.limit + 1)
local has_more = #listings > args.limit
if has_more then table.remove(listings) end

local views = {}
for _, listing in ipairs(listings) do
  local once = use("once")(string.sub(listing, 17))
  if once.token and once:listing() == listing then
    table.insert(views, once:view(false))
  else
    redis.call("ZREM", open, listing)
  end
end
return { views = views, last = has_more and listings[#listings] or nil }
