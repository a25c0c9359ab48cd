-- Leases, and waits for them, that end with a delivery. They are noted in its claim, as `leases` = {{name, token}, ...}.
-- A waiter's id is the token that it would get.
local CHECKED_AT_ONCE = 16
local ties = {}

local function is_alive(name, token)
  return redis.call("HEXISTS", tx.key("holders", name), token) == 1 or use("line")("lease", name):load(token)
end

function ties.tie(sub, pointer, name, token)
  -- Those that have ended by themselves are dropped, so that the list does not grow with every acquire. The first few
  -- are checked, and go to the end.
  local known, kept = pointer.claim.leases or {}, {}
  for turn = 1, #known do
    local index = (turn + CHECKED_AT_ONCE - 1) % #known + 1
    local tie = known[index]
    if tie[2] ~= token and (index > CHECKED_AT_ONCE or is_alive(tie[1], tie[2])) then table.insert(kept, tie) end
  end
  tx.spend(#known)
  table.insert(kept, { name, token })
  pointer.claim.leases = kept
  use("queue").save(sub.name, pointer)
end

function ties.untie(name, token)
  local lease = use("lease")(name)
  lease.line:alert(token)
  lease:release(token)
end

function ties.untie_all(claim)
  for _, tie in ipairs(claim.leases) do
    if tx.has_time() then
      ties.untie(tie[1], tie[2])
    else
      tx.timer("untie", tie[2] .. " " .. tie[1], tx.now)
    end
  end
  claim.leases = nil
end

return ties
