-- A hash for each queue, whose values are tables. Each is read once a batch, and written at the batch's end.
-- `make()` gives a new value, and one that `is_empty` is not kept. `on_written(name, field, is_kept)` is called when a
-- field comes or goes.
return function(kind, make, is_empty, on_written)
  local hash, queues = {}, {}

  local function queue_of(name)
    queues[name] = queues[name] or { values = {}, stored = {}, changed = {} }
    return queues[name]
  end

  local function write(name)
    local queue = queue_of(name)
    for field in pairs(queue.changed) do
      local is_kept = not is_empty(queue.values[field])
      if is_kept then
        redis.call("HSET", tx.key(kind, name), field, cmsgpack.pack(queue.values[field]))
      elseif queue.stored[field] then
        redis.call("HDEL", tx.key(kind, name), field)
      end
      if on_written and is_kept ~= queue.stored[field] then on_written(name, field, is_kept) end
      queue.stored[field] = is_kept
    end
    queue.changed = {}
  end

  function hash.get(name, field)
    local queue = queue_of(name)
    if not queue.values[field] then
      local packed = redis.call("HGET", tx.key(kind, name), field)
      queue.values[field], queue.stored[field] = packed and cmsgpack.unpack(packed) or make(), packed ~= false
      tx.spend(20) -- to unpack it, and to write it later
    end
    return queue.values[field]
  end

  -- As `get`, for a caller that changes the value.
  function hash.edit(name, field)
    local queue = queue_of(name)
    if not next(queue.changed) then tx.finally(kind .. ":" .. name, write, name) end
    queue.changed[field] = true
    return hash.get(name, field)
  end

  function hash.clear(name)
    queues[name] = nil
    redis.call("UNLINK", tx.key(kind, name))
  end

  return hash
end
