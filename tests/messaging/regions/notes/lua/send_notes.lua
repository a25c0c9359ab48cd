local regions = use("regions")
if not regions.has_room(args.to) then return end
for _, text in ipairs(args.texts) do
  regions.send(args.to, "note", cmsgpack.pack(text), args.owner)
end
return true
