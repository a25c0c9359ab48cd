-- Fails the calls whose transition may be incomplete after an error. A module, so that a sound batch does not build it.
-- `whose` is a call's index, a step of `tx.finally`, or nil for all. `receipts` are those that the batch has made,
-- each with the index of its call.
return function(calls, results, receipts, whose)
  local function fail(index)
    if not results[index].ran then return end
    results[index] = { failed = true, outbox = results[index].outbox }
    local receipt = calls[index].receipt
    if not receipts or receipts[receipt] ~= index then return end
    -- The receipt would answer a repeat with the success that this caller is refused.
    pcall(redis.call, "DEL", tx.receipt_key(receipt, calls[index].agent))
    for later = index + 1, #results do
      if calls[later].receipt == receipt then fail(later) end
    end
  end

  local askers, seen = { whose }, {}
  if not whose then
    for index = 1, #results do
      askers[index] = index
    end
  end
  for _, asker in ipairs(askers) do -- a step adds those who asked for it
    if type(asker) == "number" then
      fail(asker)
    elseif not seen[asker] then
      seen[asker] = true
      for i = 4, #asker do
        table.insert(askers, asker[i])
      end
    end
  end
end
