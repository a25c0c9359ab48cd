-- MessagePack with numbers for the names of known fields. Redis keeps a hash in half the memory while no value in it is
-- over 64 bytes. A field's number is its place in the list, so a list may only grow at its end.
-- The `left_out` fields are the caller's to store.
return function(list, left_out)
  local names, numbers = {}, {}
  for name in string.gmatch(list, "%S+") do
    names[#names + 1] = name
    numbers[name] = #names
  end
  for name in string.gmatch(left_out, "%S+") do
    numbers[name] = false
  end

  local function renamed(record, keys)
    local copy = {}
    for key, value in pairs(record) do
      local new = keys[key]
      if new ~= false then copy[new or key] = value end
    end
    return copy
  end

  return {
    numbers = numbers,
    pack = function(record) return cmsgpack.pack(renamed(record, numbers)) end,
    unpack = function(packed)
      tx.spend(4)
      return renamed(cmsgpack.unpack(packed), names)
    end,
  }
end
