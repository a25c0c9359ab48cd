-- A change's id is its time on the space's hybrid logical clock, in 16 digits of microseconds, and then its origin.
-- An origin is 10 digits, and stands for one region on one history of its Redis. So no id is given out twice, even
-- after a rollback. Ids are only digits, since Lua compares other text by the server's locale.
-- A vector is {origin -> time}, and covers each origin's changes up to that time.
local ids = {}

function ids.make(time, origin) return string.format("%016d%s", time, origin) end

function ids.time(id) return tonumber(string.sub(id, 1, 16)) or 0 end

function ids.origin(id) return string.sub(id, 17) end

function ids.new_origin(seed) return string.format("%010d", tonumber(string.sub(redis.sha1hex(seed), 1, 8), 16)) end

-- The id of a deletion that discards this change and those before it, but none that came later.
function ids.just_after(id) return id .. "0" end

function ids.later(id, other) return id > other and id or other end

function ids.covers(vector, id) return ids.time(id) <= (vector and vector[ids.origin(id)] or -1) end

-- Raise `vector` to `other`, but not above `limit`. An empty vector is nil, which MessagePack would make a list.
function ids.join(vector, other, limit)
  for origin, time in pairs(other or {}) do
    vector = vector or {}
    vector[origin] = math.max(vector[origin] or 0, math.min(time, limit or time))
  end
  return vector
end

-- Negative, 0 or positive. Any two vectors are ordered, and one that covers the other is the greater.
function ids.compare(vector, other)
  local first, difference = nil, 0
  for origin in pairs(ids.join(ids.join(nil, vector), other) or {}) do
    local gap = (vector and vector[origin] or 0) - (other and other[origin] or 0)
    if gap ~= 0 and (not first or origin < first) then
      first, difference = origin, gap
    end
  end
  return difference
end

return ids
