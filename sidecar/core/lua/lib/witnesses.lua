-- Decides whether Redis may have lost writes, also when nothing shows that it has. A new term is free of doubt only if
-- every sidecar of the earlier ones has come back or had stopped in good order, and none has missed a write.
--   witnesses  sorted  sidecars, by the last term that each has joined
-- In the meta hash: `term_checked` is the last term that was held against JetStream, `term_judged` the last that was
-- decided on, `in_doubt` is set until a loss has its fence, and `doubted` is that fence.
local witnesses = {}

function witnesses.is_term_checked() return tonumber(tx.meta.term_checked) == tx.number("term") end

-- True unless this sidecar had joined the term already.
function witnesses.join() return redis.call("ZADD", tx.key("witnesses"), "CH", tx.number("term"), tx.instance) == 1 end

function witnesses.leave() redis.call("ZREM", tx.key("witnesses"), tx.instance) end

local function remove_earlier()
  return redis.call("ZREMRANGEBYSCORE", tx.key("witnesses"), "-inf", "(" .. tx.text(tx.number("term")))
end

-- The journal shows that the earlier terms have lost nothing, so their witnesses are not needed.
witnesses.forget_earlier = remove_earlier

-- A doubt that is as young as this term covers whatever was lost before it.
function witnesses.note_loss()
  if tx.number("doubted") <= tx.number("term_found") then tx.set("in_doubt", 1) end
end

-- A fence above all writes that may have been lost, or 0. The first call in a term ends the wait for its witnesses.
function witnesses.doubted()
  local term = tx.number("term")
  if tx.number("term_judged") ~= term then
    tx.set("term_judged", term)
    if remove_earlier() > 0 or not witnesses.is_term_checked() then witnesses.note_loss() end
  end
  if tx.meta.in_doubt then
    tx.set("in_doubt", nil)
    tx.set("doubted", tx.fence())
  end
  return tx.number("doubted")
end

return witnesses
