-- Decide whether the holder of the catch-up timer should read the log now. If not, the timer is cleared or put off.
-- Arguments: served (the request that the caller has just caught up for, if any)
-- Result:    {watermark, request}, or nil
local GAP_MS = 100
local has_served = args.served ~= nil
if has_served and tx.meta.catch_up_wanted == args.served then tx.set("catch_up_wanted", nil) end

local gap_is_old = tx.meta.gap_since and tx.now - tx.number("gap_since") >= GAP_MS
if not has_served and (tx.meta.catch_up_wanted or gap_is_old) then
  return { watermark = tx.number("watermark"), request = tx.meta.catch_up_wanted or "" }
end

tx.clear_timer("catch_up", "")
if tx.meta.catch_up_wanted or tx.meta.gap_since then tx.chore("catch_up", "", tx.now + GAP_MS) end
