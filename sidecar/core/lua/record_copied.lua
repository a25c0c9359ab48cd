-- Note that JetStream has a record's text, unless the record has changed since.
-- Arguments: kind, name, sha (SHA-1 of the text that was copied; empty for a removal), sequence (of the copy)
-- Result:    whether the copy is current
local records = use("records")
if args.sequence > tx.number("last_copy") then tx.set("last_copy", args.sequence) end
local text = records.get(args.kind, args.name)
if (text and redis.sha1hex(text) or "") ~= args.sha then
  records.mark_uncopied(args.kind, args.name)
  return false
end
redis.call("SREM", tx.key("uncopied"), args.kind .. "\n" .. args.name)
return true
