-- Work on many items, of which a script does as many as it has time for. `Scripts.collect` calls it for the rest.
-- `visit(item, add)` adds to the page's `items`. The page has a `cursor` if there is more.
local NAMES_AT_ONCE = 1000
local pages = {}

local function fill(list, from, visit)
  local items, index = {}, from
  local function add(item) items[#items + 1] = item end
  while index < #list and (index == from or tx.has_time()) do
    index = index + 1
    visit(list[index], add)
  end
  return items, index
end

-- Each call is given the same list.
function pages.of_list(list, cursor, visit)
  local items, last = fill(list, cursor or 0, visit)
  return { items = items, cursor = last < #list and last or nil }
end

-- The members of a sorted set whose scores are equal. One that is there throughout is visited once.
function pages.of_names(key, cursor, visit)
  local names = redis.call("ZRANGE", key, cursor and "(" .. cursor or "-", "+", "BYLEX", "LIMIT", 0, NAMES_AT_ONCE)
  local items, last = fill(names, 0, visit)
  return { items = items, cursor = (last < #names or last == NAMES_AT_ONCE) and names[last] or nil }
end

return pages
