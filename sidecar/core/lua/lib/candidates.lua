-- The members of a sorted set that a listing looks at. It reads beyond a page's worth only if it has to skip some.
-- `...` are the arguments of ZRANGE. Each step gives a member, and whether it is the last that one script may look at.
local AT_MOST = 1000

return function(limit, ...)
  local range, first, index = { ... }, math.min(limit + 1, AT_MOST), 0
  local function read(count)
    local command = { unpack(range) }
    for _, word in ipairs({ "LIMIT", 0, count }) do
      table.insert(command, word)
    end
    return redis.call("ZRANGE", unpack(command))
  end

  local members = read(first)
  return function()
    index = index + 1
    if index == first + 1 and first < AT_MOST then members = read(AT_MOST) end
    return members[index], index == AT_MOST or not tx.has_time()
  end
end
