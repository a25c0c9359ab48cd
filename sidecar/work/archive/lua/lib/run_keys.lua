-- Reads, writes and deletes all the keys that features keep for a run, without knowing what they hold.
-- A `kind` is string, hash, set or sorted. If a set has an `owner`, each of its members has keys of its own.
-- An item of work is {kind, key, owner}, and for a part of a large key also {names (fields or members)}.
-- A page is a list of {kind, key, values}. Keys are without the namespace's prefix.
local PAGE_BYTES, AT_ONCE = 256 * 1024, 100
local PREFIX = tx.key("")
local keys = {}

local function collector()
  local items = {}
  return items, function(kind, key, owner)
    items[#items + 1] = { kind = kind, key = string.sub(key, #PREFIX + 1), owner = owner }
    tx.spend(2)
  end
end

function keys.of_run(run)
  local items, add = collector()
  use("run").each_key(run.id, add)
  tx.hook("run_keys", run, add)
  return items
end

local function of_member(owner, member)
  local items, add = collector()
  tx.hook("member_keys", owner, member, add)
  return items
end

local function part_of(item, names, from, to)
  return { kind = item.kind, key = item.key, owner = item.owner, names = { unpack(names, from, math.min(to, #names)) } }
end

local function names_in(kind, key)
  if kind == "hash" then return redis.call("HKEYS", key) end
  if kind == "set" then return redis.call("SMEMBERS", key) end
  if kind == "sorted" then return redis.call("ZRANGE", key, 0, -1) end
  error("the archive cannot hold a " .. kind)
end

-- A page of these items, which it takes from the end of the list and may add to. Nil if a member is busy.
-- A set's member comes before its own keys, so that `keys.delete` finds whatever has been written.
function keys.read(todo)
  local page, bytes, is_busy = {}, 0, false
  local function object() is_busy = true end

  local function read_part(item, key)
    local values = {}
    for i, name in ipairs(item.names) do
      if i > 1 and (bytes >= PAGE_BYTES or not tx.has_time()) then
        table.insert(todo, part_of(item, item.names, i, math.huge))
        break
      end
      if item.kind == "sorted" then values[#values + 1] = redis.call("ZSCORE", key, name) end
      values[#values + 1] = name
      if item.kind == "hash" then values[#values + 1] = redis.call("HGET", key, name) end
      bytes = bytes + #name + #values[#values]
      if item.owner then
        tx.hook("member_busy", item.owner, name, object)
        for _, own in ipairs(of_member(item.owner, name)) do
          todo[#todo + 1] = own
        end
      end
    end
    return values
  end

  repeat
    local item = table.remove(todo)
    local key, values = PREFIX .. item.key, nil
    if item.kind == "string" then
      local value = redis.call("GET", key)
      values, bytes = value and { value }, bytes + #(value or "")
    elseif item.names then
      values = read_part(item, key)
    else
      local names = names_in(item.kind, key)
      for from = 1, #names, AT_ONCE do
        table.insert(todo, part_of(item, names, from, from + AT_ONCE - 1))
      end
    end
    if values then table.insert(page, { item.kind, item.key, values }) end
  until is_busy or not todo[1] or bytes >= PAGE_BYTES or not tx.has_time()
  tx.spend(bytes / 200)
  return not is_busy and page or nil
end

-- It may be repeated.
function keys.write(page)
  for _, entry in ipairs(page) do
    local kind, key, values = entry[1], PREFIX .. entry[2], entry[3]
    if kind == "string" then redis.call("SET", key, values[1]) end
    if kind == "hash" then redis.call("HSET", key, unpack(values)) end
    if kind == "set" then redis.call("SADD", key, unpack(values)) end
    if kind == "sorted" then redis.call("ZADD", key, unpack(values)) end
    for _, value in ipairs(values) do
      tx.spend(2 + #value / 100)
    end
  end
end

local function delete(items)
  local plain = {}
  for _, item in ipairs(items) do
    local key = PREFIX .. item.key
    local member = item.owner and redis.call("SRANDMEMBER", key, 1)[1]
    while member do
      if not delete(of_member(item.owner, member)) then return false end
      redis.call("SREM", key, member)
      if not tx.has_time() then return false end
      member = redis.call("SRANDMEMBER", key, 1)[1]
    end
    plain[#plain + 1] = key
  end
  if plain[1] then redis.call("UNLINK", unpack(plain)) end
  tx.spend(#plain * 3)
  return true
end

-- True once all are gone.
function keys.delete(run) return delete(keys.of_run(run)) end

return keys
