-- Whether a name has this part, whatever the case of its letters A to Z. Without a part, every name has.
return function(name, part)
  if not part then return true end
  tx.spend(1 + #name / 50)
  return string.find(string.lower(name), string.lower(part), 1, true) ~= nil
end
