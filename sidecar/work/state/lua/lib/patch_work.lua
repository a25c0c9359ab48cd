-- Counts what one transaction's patches cost, in rough microseconds, and stops them before they hold Redis too long.
local MOST, PER_WRITE, TOO_MUCH = 20000, 25, "the patch is too much work"
local patch_work, left = {}, MOST

-- Begin a transaction of so many writes, which take their part of the time.
function patch_work.allow(writes) left = MOST - PER_WRITE * writes end

function patch_work.spend(work)
  left = left - work
  if left < 0 then error(TOO_MUCH, 0) end
end

-- What `work(...)` returns, or false if it was stopped.
function patch_work.attempt(work, ...)
  local before = left
  local ok, result = pcall(work, ...)
  tx.spend(before - math.max(left, 0))
  if not ok and result ~= TOO_MUCH then error(result, 0) end
  return ok and result
end

return patch_work
