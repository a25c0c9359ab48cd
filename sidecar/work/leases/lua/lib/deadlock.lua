-- Whether a delivery would wait for a lease for ever. Only holders and waiters that name a delivery count.
-- A lease is stuck if all of its permits are held by stuck deliveries, and a delivery is if it waits for a stuck lease.

local function holders_of(name)
  local holders, fields, permits = {}, redis.call("HGETALL", tx.key("holders", name)), math.huge
  tx.spend(#fields * 3)
  for i = 1, #fields, 2 do
    local holder = fields[i] ~= "" and cmsgpack.unpack(fields[i + 1])
    if not holder then
      permits = tonumber(fields[i + 1])
    elseif holder.delivery and holder.expires_at > tx.now then
      table.insert(holders, holder)
    end
  end
  return #holders >= permits and holders or nil
end

local function waits_of(delivery)
  local names, _, pointer = {}, use("deliveries").find(delivery)
  for _, tie in ipairs(pointer and pointer.claim.leases or {}) do
    if redis.call("HEXISTS", tx.key("tickets", "lease:" .. tie[1]), tie[2]) == 1 then table.insert(names, tie[1]) end
  end
  return names
end

-- The holders of each full lease that can be reached from this one, and what each of their deliveries waits for.
local function explore(first, waits)
  local full, seen, names = {}, { [first] = true }, { first }
  for _, name in tx.in_time(names) do
    full[name] = holders_of(name)
    for _, holder in tx.in_time(full[name] or {}) do
      waits[holder.delivery] = waits[holder.delivery] or waits_of(holder.delivery)
      for _, awaited in ipairs(waits[holder.delivery]) do
        if not seen[awaited] then table.insert(names, awaited) end
        seen[awaited] = true
      end
    end
  end
  return full
end

local function is_stuck(holder, full, waits)
  for _, name in ipairs(waits[holder.delivery] or {}) do
    if full[name] then return true end
  end
end

-- Leave only the stuck leases in `full`. False if that takes too long.
local function drop_free(full, waits)
  repeat
    local has_dropped = false
    for name, holders in pairs(full) do
      tx.spend(#holders)
      for _, holder in ipairs(holders) do
        if not is_stuck(holder, full, waits) then
          full[name], has_dropped = nil, true
          break
        end
      end
    end
    if not tx.has_time() then return false end
  until not has_dropped
  return true
end

local function path_to(delivery, name, full, waits)
  local holders = full[name] or {}
  full[name] = nil
  for _, holder in ipairs(holders) do
    local path = holder.delivery == delivery and {} or nil
    for _, awaited in ipairs(path and {} or waits[holder.delivery]) do
      path = path or path_to(delivery, awaited, full, waits)
    end
    if path then
      table.insert(path, 1, { lease = name, agent = holder.agent, fence = holder.fence })
      return path
    end
  end
end

-- The cycle, in which each lease's holder waits for the next lease, and the last is the delivery's own; or nil.
return function(delivery, name)
  local waits = { [delivery] = { name } }
  local full = explore(name, waits)
  return drop_free(full, waits) and path_to(delivery, name, full, waits) or nil
end
