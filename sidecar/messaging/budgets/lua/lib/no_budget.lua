return function(name)
  return tx.refuse("not_found", "There is no budget " .. cjson.encode(name) .. "; create it with a PUT.")
end
