-- Some of the records whose copy in JetStream is out of date. With none left, the timer is cleared.
-- Result: {marked = {{kind, name}, ...}, is_comparing (so that more may be marked yet)}
local marked = {}
for i, member in ipairs(redis.call("SRANDMEMBER", tx.key("uncopied"), 100)) do
  marked[i] = { string.match(member, "^([^\n]*)\n(.*)$") }
end
if #marked == 0 then
  tx.clear_timer("copies", "")
  tx.set("full_copies", nil)
end
return { marked = marked, is_comparing = tx.meta.comparing ~= nil }
