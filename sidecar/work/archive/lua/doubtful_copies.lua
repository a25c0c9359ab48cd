-- The stretches of the archive whose messages may be of no more use: the unreported, and the dropped.
-- Arguments: last (the stream's), cursor (a rank from the end, since the timer removes the first ones meanwhile)
-- Result:    a page of {first, last}
local AT_ONCE = 500
local items = { not args.cursor and { tx.number("archive_top") + 1, args.last } or nil }
local from = args.cursor or 0
local found = redis.call("ZRANGE", use("archive").DROPPED, from, from + AT_ONCE - 1, "REV")
for _, member in ipairs(found) do
  local first, last = string.match(member, "(%d+) (%d+)")
  table.insert(items, { tonumber(first), math.min(last, args.last) })
end
return { items = items, cursor = #found == AT_ONCE and from + AT_ONCE or nil }
