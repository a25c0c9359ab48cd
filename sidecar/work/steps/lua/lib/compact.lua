-- MessagePack with numbers for the names of known fields. Redis keeps a hash in half the memory while no value in it is
-- over 64 bytes. A field's number is its place in the list, so a list may only grow at its end.
return function(list)
  local names, numbers = {}, {}
  for name in string.gmatch(list, "%S+") do
    names[#names + 1] = name
    numbers[name] = #names
  end

  local function renamed(record, keys)
    local copy = {}
    for key, value in pairs(record) do
      copy[keys[key] or key] = value
    end
    return copy
  end

  return {
    pack = function(record, implied)
      local copy = renamed(record, numbers)
      copy[implied] = nil
      return cmsgpack.pack(copy)
    end,
    unpack = function(packed)
      tx.spend(4)
      return renamed(cmsgpack.unpack(packed), names)
    end,
  }
end
