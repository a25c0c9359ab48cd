-- Arguments: ids, cursor
-- Result:    a page of those dead letters that exist, without their events
return use("pages").of_list(args.ids, args.cursor, function(id, add)
  local letter = use("dead").get(id)
  if letter then
    tx.spend(#(letter.error or "") / 50) -- to decode it
    add(letter)
  end
end)
